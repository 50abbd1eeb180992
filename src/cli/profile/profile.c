#include "cli/profile/profile.h"

#include "base/embed.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/presets.h"
#include "base/text.h"
#include "cli/profile/embedded_profiles.h"

#include <fcntl.h>

#define PROFILE_VERSION 1
#define FILE_SIZE_MAX (256 * KIB)
#define EXTENSION ".json"

struct cursor embedded_profiles(void);
EMBED_FILE(embedded_profiles, EMBEDDED_PROFILES)

struct field {
    const char *name;
    bool (*fits)(json_t *value);
    const char *kind;
};

static json_t *shipped_profiles(void)
{
    struct error err;
    json_t *profiles;

    if (json_parse(embedded_profiles(), &profiles, &err) < 0)
        abort();
    return profiles;
}

/* NULL if there is none. A relative one would lie in the project, whose files must never decide a policy. */
static char *own_folder(void)
{
    const char *config = getenv("XDG_CONFIG_HOME") ?: "", *home = getenv("HOME") ?: "";

    if (*config == '/')
        return xasprintf("%s/hutch/profiles", config);
    return *home == '/' ? xasprintf("%s/.config/hutch/profiles", home) : NULL;
}

/* NULL if the user has no file for it. */
static char *own_file(const char *name)
{
    _auto_free_ char *folder = preset_name_is_valid(name) ? own_folder() : NULL;
    _auto_free_ char *path = folder ? xasprintf("%s/%s" EXTENSION, folder, name) : NULL;

    return path && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? take_pointer(&path) : NULL;
}

bool profile_is_shipped(const char *name)
{
    _auto_json_ json_t *shipped = shipped_profiles();

    return json_object_get(shipped, name);
}

bool profile_exists(const char *name)
{
    _auto_free_ char *path = own_file(name);

    return path || profile_is_shipped(name);
}

json_t *profile_names(void)
{
    _auto_json_ json_t *shipped = shipped_profiles();
    _auto_free_ char *path = own_folder();
    _auto_(folder_close) DIR *folder = path ? opendir(path) : NULL;
    json_t *names = json_array(), *profile;
    const char *key;

    json_object_foreach (shipped, key, profile)
        json_array_append_new(names, json_string(key));
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        _auto_free_ char *name = xmemdup(entry->d_name, strcspn(entry->d_name, "."));

        if (text_equal(entry->d_name + strlen(name), EXTENSION) && preset_name_is_valid(name) &&
            !json_object_get(shipped, name))
            json_array_append_new(names, json_string(name));
    }
    return names;
}

static bool is_text(json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_variable(json_t *value)
{
    return is_text(value) && preset_name_is_valid(json_string_value(value)) &&
           !strchr(json_string_value(value), '-');
}

static bool is_version(json_t *value)
{
    return json_integer_value(value) == PROFILE_VERSION;
}

static bool is_object(json_t *value)
{
    return json_is_object(value);
}

static bool is_list(json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool is_map(json_t *value)
{
    const char *key;
    json_t *item;

    json_object_foreach (value, key, item)
        if (!json_is_string(item))
            return false;
    return json_is_object(value);
}

static const struct field profile_fields[] = {
    {"version", is_version, "1, which is all that this hutch reads"},
    {"template", is_text, "a template's name"},
    {"command", is_list, "an array of strings"},
    {"allow", is_list, "an array of strings"},
    {"secrets", is_list, "an array of strings"},
    {"environment", is_map, "an object of strings"},
    {"metadata", is_map, "an object of strings"},
    {"provider", is_text, "a provider's name"},
    {"providers", is_object, "an object of providers"},
    {0},
};

static const struct field provider_fields[] = {
    {"key", is_variable, "a variable's name, and not the key itself"},
    {"host", is_text, "a host's name"},
    {"url", is_text, "a URL"},
    {"urlVariable", is_variable, "a variable's name"},
    {0},
};

static int check_fields(json_t *object, const struct field *fields, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        const struct field *nearest = fields;

        for (const struct field *field = fields; field->name; field++)
            if (text_distance(name, field->name) < text_distance(name, nearest->name))
                nearest = field;
        if (!text_equal(name, nearest->name))
            return error_set(err, -EINVAL, "there is no field \"%.60s\": the nearest is \"%s\"", name,
                             nearest->name);
        if (!nearest->fits(value))
            return error_set(err, -EINVAL, "\"%s\" must be %s", name, nearest->kind);
    }
    return 0;
}

static int check_profile(json_t *profile, struct error *err)
{
    json_t *providers = json_object_get(profile, "providers"), *provider;
    const char *name, *chosen = json_get_text(profile, "provider");

    if (check_fields(profile, profile_fields, err) < 0)
        return err->code;
    if (json_array_size(json_object_get(profile, "command")) == 0)
        return error_set(err, -EINVAL, "\"command\" is missing: give the program and its arguments");
    if (*chosen && !json_object_get(providers, chosen))
        return error_set(err, -EINVAL, "\"provider\" names %.60s, which is not among the \"providers\"",
                         chosen);
    json_object_foreach (providers, name, provider) {
        if (check_fields(provider, provider_fields, err) < 0)
            return err->code;
        if (!json_object_get(provider, "host") && !json_object_get(provider, "url"))
            return error_set(err, -EINVAL, "the provider %.60s needs a \"host\" or a \"url\"", name);
    }
    return 0;
}

/* As a JSON merge patch: objects are merged, null removes a field, and all else replaces it. */
static void lay_over(json_t *below, json_t *above)
{
    const char *name;
    json_t *value;

    json_object_foreach (above, name, value) {
        if (json_is_null(value))
            json_object_del(below, name);
        else if (json_is_object(value) && json_is_object(json_object_get(below, name)))
            lay_over(json_object_get(below, name), value);
        else
            json_object_set(below, name, value);
    }
}

static int read_own_file(const char *path, json_t *profile, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *own = NULL;
    int r = file_read(AT_FDCWD, path, FILE_SIZE_MAX, &text);

    if (r == -EFBIG)
        return error_set(err, r, "it is larger than %llu KiB", FILE_SIZE_MAX / KIB);
    if (r < 0)
        return error_system(err, r, "read it");
    if (strlen(buffer_text(&text)) != text.size)
        return error_set(err, -EINVAL, "it holds NUL bytes, as UTF-16 does: save it as UTF-8");
    if (json_parse(buffer_cursor(&text), &own, err) < 0)
        return err->code;
    if (!json_is_object(own))
        return error_set(err, -EINVAL, "it must hold a JSON object");
    lay_over(profile, own);
    return check_profile(profile, err);
}

int profile_load(const char *name, json_t **ret, struct error *err)
{
    _auto_json_ json_t *shipped = shipped_profiles(),
                       *profile = json_incref(json_object_get(shipped, name)) ?: json_object();
    _auto_free_ char *path = own_file(name);

    if ((path ? read_own_file(path, profile, err) : check_profile(profile, err)) < 0) {
        error_prepend(err, "cannot use the profile %s", path ?: name);
        return err->code;
    }
    *ret = take_pointer(&profile);
    return 0;
}
