#include "template/plan_e2b.h"

#include "base/memory.h"
#include "base/text.h"
#include "template/builder.h"
#include "template/dockerfile/dockerfile.h"

#include <stdio.h>
#include <strings.h>

#define STEPS_MAX 1000
#define ENVS_SIZE_MAX (128 * KIB)
#define E2B_USER "user"
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *argument(const json_t *step, size_t index)
{
    return json_string_value(json_array_get(json_object_get(step, "args"), index)) ?: "";
}

static const char *user_of(const json_t *details)
{
    return *json_get_text(details, "user") ? json_get_text(details, "user") : E2B_USER;
}

/* Each of these changes the details, or gives an action, or both. */
static int read_run(const json_t *step, json_t *details, json_t **ret, struct error *err)
{
    *ret = json_pack("{ss s[ssss] so ss sO*}", "kind", "run", "argv", "/bin/bash", "-l", "-c",
                     argument(step, 0), "env", json_copy(json_object_get(details, "env")), "user",
                     *argument(step, 1) ? argument(step, 1) : user_of(details), "workdir",
                     json_object_get(details, "workdir"));
    return 0;
}

static char *resolve(const char *path, const char *folder)
{
    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", text_equal(folder, "/") ? "" : folder, path);
}

/* The upload holds only what the pattern matched, so all below the folder before its first wildcard is meant.
 */
static json_t *source_of(const char *pattern)
{
    size_t length = strcspn(pattern, "*?[{");

    if (!pattern[length])
        return json_string(pattern);
    while (length > 0 && pattern[length] != '/')
        length--;
    return length > 0 ? json_stringn(pattern, length) : json_string(".");
}

static int read_copy(const json_t *step, json_t *details, json_t **ret, struct error *err)
{
    const char *user = user_of(details), *workdir = json_get_text(details, "workdir");
    _auto_free_ char *home = xasprintf("~%s", user);
    _auto_free_ char *to = resolve(argument(step, 1), *workdir ? workdir : home);

    *ret = json_pack("{ss s[o] ss ss ss ss sb sb}", "kind", "copy", "sources", source_of(argument(step, 0)),
                     "to", to, "owner", *argument(step, 2) ? argument(step, 2) : user, "mode",
                     argument(step, 3), "upload", json_get_text(step, "filesHash"), "is_named_by_content",
                     true, "keeps_links", true);
    return 0;
}

static int read_env(const json_t *step, json_t *details, json_t **ret, struct error *err)
{
    _auto_json_ json_t *known = json_pack("{ss ss}", "PATH", DEFAULT_PATH, "HOME", "/root");
    json_t *envs = json_object_get(details, "env");

    json_object_update(known, envs);
    for (size_t i = 0; i < json_array_size(json_object_get(step, "args")); i += 2) {
        _auto_buffer_ struct buffer value = {0};

        if (!*argument(step, i) || strchr(argument(step, i), '='))
            return error_set(err, -EINVAL, "a variable's name cannot be empty or hold \"=\"");
        if (expand_variables(argument(step, i + 1), known, &value, err) < 0)
            return err->code;
        json_object_set_new(envs, argument(step, i), json_bytes(buffer_cursor(&value)));
        if (json_dumpb(envs, NULL, 0, JSON_COMPACT) > ENVS_SIZE_MAX)
            return error_set(err, -EINVAL, "the variables take more than %llu KiB", ENVS_SIZE_MAX / KIB);
    }
    *ret = json_pack("{ss}", "kind", "none");
    return 0;
}

static int read_workdir(const json_t *step, json_t *details, json_t **ret, struct error *err)
{
    _auto_free_ char *path = resolve(
        argument(step, 0), *json_get_text(details, "workdir") ? json_get_text(details, "workdir") : "/");

    json_object_set_new(details, "workdir", json_string(path));
    *ret = json_pack("{ss ss ss}", "kind", "folder", "path", path, "user", user_of(details));
    return 0;
}

static int read_user(const json_t *step, json_t *details, json_t **ret, struct error *err)
{
    json_object_set_new(details, "user", json_string(argument(step, 0)));
    *ret = json_pack("{ss s[sss*]}", "kind", "chore", "argv", "add-user", argument(step, 0),
                     text_equal(argument(step, 1), "true") ? "sudo" : NULL);
    return 0;
}

static const struct step_type {
    const char *name;
    size_t least_arguments;
    int (*read)(const json_t *step, json_t *details, json_t **ret, struct error *err);
} types[] = {{"RUN", 1, read_run}, {"COPY", 2, read_copy},       {"ADD", 2, read_copy}, {"ENV", 2, read_env},
             {"ARG", 2, read_env}, {"WORKDIR", 1, read_workdir}, {"USER", 1, read_user}};

static const struct step_type *type_of(const json_t *step)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (strcasecmp(types[i].name, json_get_text(step, "type")) == 0)
            return &types[i];
    return NULL;
}

static int check_step(const json_t *step, struct error *err)
{
    const struct step_type *type = type_of(step);
    const json_t *arguments = json_object_get(step, "args");

    if (!type)
        return error_set(err, -EINVAL, "the type \"%.50s\" is not one of RUN, COPY, ENV, WORKDIR and USER",
                         json_get_text(step, "type"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (!json_is_string(json_array_get(arguments, i)))
            return error_set(err, -EINVAL, "args must hold strings");
    if (json_array_size(arguments) < type->least_arguments ||
        (type->read == read_env && json_array_size(arguments) % 2 != 0))
        return error_set(err, -EINVAL, "%s lacks an argument", type->name);
    if (type->read == read_copy && !*json_get_text(step, "filesHash"))
        return error_set(err, -EINVAL, "%s needs a filesHash", type->name);
    return 0;
}

int e2b_steps_check(const json_t *steps, struct error *err)
{
    if (json_array_size(steps) > STEPS_MAX)
        return error_set(err, -EINVAL, "a build may have %d steps", STEPS_MAX);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (check_step(json_array_get(steps, i), err) < 0) {
            error_prepend(err, "step %zu", i + 1);
            return err->code;
        }
    }
    return 0;
}

static int perform(struct builder *builder, struct stage *stage, const json_t *steps, size_t index,
                   struct error *err)
{
    const json_t *step = json_array_get(steps, index);
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *action = NULL;
    char number[16];

    snprintf(number, sizeof number, "%u", (unsigned)index + 1);
    buffer_add_text(&text, type_of(step)->name);
    /* Values of variables stay out of the log. */
    for (size_t i = 0; i < json_array_size(json_object_get(step, "args"));
         i += type_of(step)->read == read_env ? 2 : 1)
        if (*argument(step, i) && (i == 0 || type_of(step)->read != read_run))
            buffer_printf(&text, " %.200s", argument(step, i));
    build_announce(builder->build, number, "step %s/%zu: %s", number, json_array_size(steps),
                   buffer_text(&text));
    builder->ignores_cache |= json_is_true(json_object_get(step, "force"));
    if (type_of(step)->read(step, stage->details, &action, err) == 0 &&
        json_object_set_new(action, "text", json_true()) == 0 &&
        step_perform(builder, stage, action, NULL, err) == 0)
        return 0;
    error_prepend(err, "step %s failed (%.100s)", number, buffer_text(&text));
    return err->code;
}

static int do_chore(struct builder *builder, struct stage *stage, json_t *arguments, struct error *err)
{
    _auto_json_ json_t *action = json_pack("{ss so}", "kind", "chore", "argv", arguments);

    return step_perform(builder, stage, action, NULL, err);
}

static int begin(struct builder *builder, struct stage *ret, struct error *err)
{
    const char *image = json_get_text(builder->order, "fromImage"),
               *name = json_get_text(builder->order, "fromTemplate");

    if (!*name && (!*image || is_base_image(image)))
        name = BASE_TEMPLATE;
    build_announce(builder->build, "base", "FROM %s%s", *name ? "the template " : "", *name ? name : image);
    if ((*name ? stage_from_template(builder, name, ret, err)
               : stage_from_image(builder, image, false, ret, err)) < 0)
        return err->code;
    if (!json_object_get(ret->details, "env"))
        json_object_set_new(ret->details, "env", json_object());
    if (text_equal(json_get_text(ret->details, "fallback_user"), E2B_USER))
        return 0;
    json_object_set_new(ret->details, "fallback_user", json_string(E2B_USER));
    return do_chore(builder, ret, json_pack("[sss]", "add-user", E2B_USER, "sudo"), err);
}

int plan_e2b(struct builder *builder, struct stage *ret, struct error *err)
{
    const json_t *steps = json_object_get(builder->order, "steps");
    int r = begin(builder, ret, err);

    for (size_t i = 0; r == 0 && i < json_array_size(steps); i++)
        r = perform(builder, ret, steps, i, err);
    if (r < 0 || !ret->changes)
        return r;
    build_announce(builder->build, "finalize", "opening /code, /usr/local and /home/user to the user");
    return do_chore(builder, ret, json_pack("[s]", "welcome"), err);
}
