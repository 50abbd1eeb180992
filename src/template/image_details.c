#include "template/image_details.h"

#include "base/buffer.h"
#include "base/config.h"
#include "base/text.h"

#define OWN_LABEL "dev.hutch.template"
#define CONFIG_SIZE_MAX (128 * KIB)

static const struct field {
    const char *ours, *theirs;
    bool is_list;
} image_fields[] = {{"user", "User", false},
                    {"workdir", "WorkingDir", false},
                    {"shell", "Shell", true},
                    {"cmd", "Cmd", true},
                    {"entrypoint", "Entrypoint", true},
                    {"on_build", "OnBuild", true},
                    {0}},
  own_fields[] = {
      {"fallback_user", "fallback_user", false}, {"start", "start", true}, {"ready", "ready", true}, {0}};

static bool is_list_of_strings(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_array_size(value) > 0;
}

static void read_fields(const struct field *fields, const json_t *from, json_t *details)
{
    for (; fields->ours; fields++) {
        json_t *value = json_object_get(from, fields->theirs);

        if (fields->is_list ? is_list_of_strings(value) : json_string_length(value) > 0)
            json_object_set(details, fields->ours, value);
    }
}

static void write_fields(const struct field *fields, const json_t *details, json_t *to)
{
    for (; fields->ours; fields++)
        json_object_set(to, fields->theirs, json_object_get(details, fields->ours));
}

static json_t *read_envs(const json_t *list)
{
    json_t *envs = json_object();

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *variable = json_string_value(json_array_get(list, i)) ?: "";
        size_t length = strcspn(variable, "=");

        if (length > 0 && variable[length])
            json_object_setn_new(envs, variable, length, json_string(variable + length + 1));
    }
    return envs;
}

static json_t *read_limits(const json_t *given)
{
    static const struct {
        const char *name;
        int64_t least;
    } known[] = {{"millicpus", LEAST_MILLICPUS}, {"memory", LEAST_MEMORY}, {"disk", LEAST_DISK}};
    json_t *limits = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (json_get_integer(given, known[i].name) >= known[i].least)
            json_object_set(limits, known[i].name, json_object_get(given, known[i].name));
    return limits;
}

int details_from_config(const json_t *config, json_t **ret, struct error *err)
{
    json_t *labels = json_object(), *value;
    _auto_json_ json_t *details = json_pack("{so so}", "env", read_envs(json_object_get(config, "Env")),
                                            "labels", labels),
                       *own = NULL;
    const char *name;

    read_fields(image_fields, config, details);
    if (json_dumpb(details, NULL, 0, JSON_COMPACT) > CONFIG_SIZE_MAX)
        return error_set(err, -EINVAL, "the image's variables and commands take more than %llu KiB",
                         CONFIG_SIZE_MAX / KIB);
    json_object_foreach (json_object_get(config, "Labels"), name, value)
        if (json_is_string(value) && !text_equal(name, READY_LABEL))
            json_object_set(labels, name, value);
    if (json_parse(cursor_of_string(json_get_text(labels, OWN_LABEL)), &own, err) == 0) {
        read_fields(own_fields, own, details);
        json_object_set_new(details, "limits", read_limits(json_object_get(own, "limits")));
    }
    json_object_del(labels, OWN_LABEL);
    *ret = take_pointer(&details);
    return 0;
}

json_t *config_from_details(const json_t *details)
{
    json_t *envs = json_array(), *labels = json_copy(json_object_get(details, "labels")) ?: json_object(),
           *value;
    json_t *config = json_pack("{so so}", "Env", envs, "Labels", labels);
    _auto_json_ json_t *own = json_pack("{sO*}", "limits", json_object_get(details, "limits"));
    _auto_buffer_ struct buffer text = {0};
    const char *name;

    json_object_foreach (json_object_get(details, "env"), name, value)
        json_array_append_new(envs, json_sprintf("%s=%s", name, json_string_value(value)));
    write_fields(image_fields, details, config);
    write_fields(own_fields, details, own);
    json_write(&text, own);
    json_object_set_new(labels, OWN_LABEL, json_string(buffer_text(&text)));
    return config;
}
