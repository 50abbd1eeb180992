#include "api/mcp/setup.h"

#include "base/text.h"
#include "base/units.h"

#define DEFAULT_TEMPLATE "code-interpreter-v1"
#define NAME_SIZE_MAX 128
#define SECOND_MS 1000LL
#define DAY_MS (86400 * SECOND_MS)

static const struct option {
    const char *name;
    bool repeats;
    bool is_for_create;
} options[] = {
    {"template", false, true}, {"isolation", false, true}, {"allow", true, true},
    {"secret", true, true},    {"metadata", true, true},   {"sandbox", false, false},
    {"session", false, false}, {"user", false, false},     {"workdir", false, false},
};

static int read_time(const char *name, const char *text, int64_t most_ms, int64_t *ret_ms, struct error *err)
{
    uint64_t ms;

    if (!units_parse_duration(text, &ms) || ms < SECOND_MS || ms > (uint64_t)most_ms)
        return error_set(err, -EINVAL,
                         "%s is \"%.100s\", but must be a duration from 1s to %llds, such as 5m", name, text,
                         most_ms / SECOND_MS);
    *ret_ms = (int64_t)ms;
    return 0;
}

static int read_term(json_t *terms, const struct option *option, const char *text, struct error *err)
{
    json_t *earlier = json_object_get(terms, option->name);

    if (!*text)
        return error_set(err, -EINVAL, "%s is empty: give it a value, or leave it out", option->name);
    if (earlier && !option->repeats)
        return error_set(err, -EINVAL, "%s is given twice: give it once", option->name);
    if (text_equal(option->name, "metadata") && (*text == '=' || !strchr(text, '=')))
        return error_set(err, -EINVAL, "metadata is \"%.100s\", but must be KEY=VALUE", text);
    if (earlier)
        json_array_append_new(earlier, json_text(text));
    else
        json_object_set_new(terms, option->name,
                            option->repeats ? json_pack("[o]", json_text(text)) : json_text(text));
    return 0;
}

static int read_option(struct setup *setup, const char *name, const char *text, struct error *err)
{
    _auto_buffer_ struct buffer known = {0};

    if (text_equal(name, "idle"))
        return read_time(name, text, DAY_MS, &setup->idle_ms, err);
    if (text_equal(name, "keep"))
        return read_time(name, text, 365 * DAY_MS, &setup->keep_ms, err);
    if (text_equal(name, "wait"))
        return read_time(name, text, WAIT_SECONDS_MAX * SECOND_MS, &setup->wait_ms, err);
    for (const struct option *option = options; option < options + ARRAY_SIZE(options); option++) {
        if (text_equal(name, option->name))
            return read_term(setup->terms, option, text, err);
        buffer_printf(&known, "%s, ", option->name);
    }
    return error_set(err, -EINVAL, "/mcp has no option \"%.100s\": it has %sidle, keep and wait", name,
                     buffer_text(&known));
}

static int check_terms(const struct setup *setup, struct error *err)
{
    const char *workdir = setup_text(setup, "workdir");

    if (*workdir && *workdir != '/')
        return error_set(err, -EINVAL, "workdir is \"%.100s\", but must be an absolute path", workdir);
    if (strlen(setup_text(setup, "session")) > NAME_SIZE_MAX)
        return error_set(err, -EINVAL, "session is longer than %d bytes: choose a shorter name",
                         NAME_SIZE_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(options) && *setup_text(setup, "sandbox"); i++)
        if (options[i].is_for_create && json_object_get(setup->terms, options[i].name))
            return error_set(err, -EINVAL,
                             "%s cannot go with sandbox, which keeps what it was made with: leave one out",
                             options[i].name);
    return 0;
}

int setup_parse(const struct query *query, struct setup *ret, struct error *err)
{
    _auto_(setup_free) struct setup setup = {
        .terms = json_object(), .idle_ms = 600 * SECOND_MS, .keep_ms = DAY_MS, .wait_ms = 25 * SECOND_MS};
    struct cursor pairs = buffer_cursor(&query->pairs);

    for (const char *name, *text; query_next(&pairs, &name, &text);)
        if (read_option(&setup, name, text, err) < 0)
            return err->code;
    if (check_terms(&setup, err) < 0)
        return err->code;
    *ret = setup;
    setup.terms = NULL;
    return 0;
}

void setup_free(struct setup *setup)
{
    json_decref(take_pointer(&setup->terms));
}

const char *setup_text(const struct setup *setup, const char *name)
{
    return json_get_text(setup->terms, name);
}

bool setup_names_session(const struct setup *setup)
{
    return *setup_text(setup, "session") || *setup_text(setup, "sandbox");
}

static void extend_list(json_t *metadata, const char *key, const json_t *words)
{
    _auto_buffer_ struct buffer list = {0};

    buffer_add_text(&list, json_get_text(metadata, key));
    for (size_t i = 0; i < json_array_size(words); i++)
        buffer_printf(&list, "%s%s", list.size > 0 ? "," : "", json_string_value(json_array_get(words, i)));
    if (words)
        json_object_set_new(metadata, key, json_string(buffer_text(&list)));
}

json_t *setup_order(const struct setup *setup, const char *label)
{
    const char *template = setup_text(setup, "template");
    json_t *metadata = json_pack("{ss}", "mcp.session", label), *pair;
    size_t i;

    json_array_foreach (json_object_get(setup->terms, "metadata"), i, pair) {
        struct cursor value = cursor_of_string(json_string_value(pair)), key;

        if (cursor_until(&value, cursor_of_string("="), &key))
            json_object_setn_new(metadata, (const char *)key.data, key.size,
                                 json_stringn((const char *)value.data, value.size));
    }
    extend_list(metadata, "hutch.egress", json_object_get(setup->terms, "allow"));
    extend_list(metadata, "hutch.secrets", json_object_get(setup->terms, "secret"));
    if (*setup_text(setup, "isolation"))
        json_object_set(metadata, "hutch.isolation", json_object_get(setup->terms, "isolation"));
    /* It resumes for traffic too, so that the URL of a preview goes on working. */
    return json_pack("{ss so sb s{sb} sI}", "templateID", *template ? template : DEFAULT_TEMPLATE, "metadata",
                     metadata, "autoPause", true, "autoResume", "enabled", true, "pausedRetentionSeconds",
                     (json_int_t)(setup->keep_ms / SECOND_MS));
}
