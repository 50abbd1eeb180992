#include "template/dockerfile/actions.h"

#include "base/text.h"
#include "template/dockerfile/wildcard.h"
#include "template/dockerfile/words.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define ENTRY_COST 64 /* about what jansson needs for a field or an item */

struct state {
    const struct dockerfile *file;
    json_t *settings;
    json_t *args;      /* the ARGs in force that no later ENV has replaced */
    json_t *variables; /* those, over the settings' env */
    bool has_own_cmd;
    struct expander expander;
};

static const char *setting(const struct state *s, const char *name)
{
    return json_string_value(json_object_get(s->settings, name)) ?: "";
}

/* Replaces a map in the settings by a copy, since other stages may share it. Returns that, borrowed. */
static json_t *own_map(json_t *settings, const char *name)
{
    json_t *copy = json_object();

    json_object_update(copy, json_object_get(settings, name));
    json_object_set_new(settings, name, copy);
    return copy;
}

/* All are expanded before any is set: in "ENV a=1 b=$a", b gets the value that a had before. */
static int expand_pairs(const struct state *s, const struct instruction *in, json_t *pairs, struct error *err)
{
    for (size_t i = 0; i < json_array_size(in->words); i += 2) {
        _auto_json_ json_t *name = NULL, *value = NULL;
        int r;

        if ((r = expand_string(&s->expander, json_array_get(in->words, i), &name, err)) < 0 ||
            (r = expand_string(&s->expander, json_array_get(in->words, i + 1), &value, err)) < 0)
            return r;
        if (json_string_length(name) == 0 && !s->expander.is_trial)
            return error_set(err, -EINVAL, "the name %.100s expands to nothing: give it a value first",
                             instruction_word(in, i));
        if (in->keyword == KEYWORD_ENV && strchr(json_string_value(name), '='))
            return error_set(err, -EINVAL, "%.100s cannot be the name of a variable: remove the =",
                             json_string_value(name));
        json_object_set(pairs, json_string_value(name), value);
    }
    return 0;
}

static int set_env(struct state *s, const struct instruction *in, struct error *err)
{
    _auto_json_ json_t *pairs = json_object();
    const char *name;
    json_t *value;

    int r = expand_pairs(s, in, pairs, err);
    if (r < 0)
        return r;
    json_object_update(json_object_get(s->settings, "env"), pairs);
    json_object_update(s->variables, pairs);
    json_object_foreach (pairs, name, value)
        json_object_del(s->args, name);
    return 0;
}

static int set_labels(struct state *s, const struct instruction *in, struct error *err)
{
    if (!json_is_object(json_object_get(s->settings, "labels")))
        own_map(s->settings, "labels");
    return expand_pairs(s, in, json_object_get(s->settings, "labels"), err);
}

static int set_args(struct state *s, const struct instruction *in, struct error *err)
{
    for (size_t i = 0; i < json_array_size(in->words); i += 2) {
        const char *name = instruction_word(in, i);
        const json_t *fallback = json_array_get(in->words, i + 1);
        _auto_json_ json_t *value = json_incref(json_object_get(s->file->args, name));

        if (!value && json_is_null(fallback))
            value = json_incref(json_object_get(s->file->globals, name));
        else if (!value && expand_string(&s->expander, fallback, &value, err) < 0)
            return err->code;
        if (value) {
            json_object_set(s->args, name, value);
            json_object_set(s->variables, name, value);
        }
    }
    return 0;
}

static int set_user(struct state *s, const struct instruction *in, struct error *err)
{
    json_t *user;

    int r = expand_string(&s->expander, json_array_get(in->words, 0), &user, err);
    if (r < 0)
        return r;
    json_object_set_new(s->settings, "user", user);
    return 0;
}

static int set_workdir(struct state *s, const struct instruction *in, json_t *action, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    _auto_json_ json_t *given = NULL;
    int r;

    if ((r = expand_string(&s->expander, json_array_get(in->words, 0), &given, err)) < 0 ||
        (r = action_resolve_path(setting(s, "workdir"), json_string_value(given), &path, err)) < 0)
        return r;
    json_object_set_new(s->settings, "workdir", json_string(buffer_text(&path)));
    json_object_update_new(action, json_pack("{ss ss ss}", "kind", "folder", "path", buffer_text(&path),
                                             "user", setting(s, "user")));
    return 0;
}

static json_t *argv_of(const struct state *s, const struct instruction *in)
{
    json_t *shell = json_object_get(s->settings, "shell"), *argv;

    if (in->is_json)
        return json_copy(in->words);
    argv = json_array_size(shell) > 0 ? json_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    json_array_extend(argv, in->words);
    return argv;
}

static void set_entrypoint(struct state *s, const struct instruction *in)
{
    bool is_reset = json_array_size(in->words) == 1 && !*instruction_word(in, 0);

    json_object_set_new(s->settings, "entrypoint", is_reset ? json_array() : argv_of(s, in));
    if (!s->has_own_cmd)
        json_object_del(s->settings, "cmd");
}

/* As the kernel reads a #! line: all that follows the interpreter is one argument. NULL if there is none. */
static json_t *interpreter_argv(const char *script)
{
    struct cursor line = cursor_of(script, strcspn(script, "\n")), program;

    if (!cursor_accept(&line, "#!") || !words_next(&line, &program))
        return NULL;
    line = words_trim(line);
    return json_pack("[o o* s]", words_string(program), line.size > 0 ? words_string(line) : NULL,
                     DOCKERFILE_SCRIPT_PATH);
}

/* These build arguments need no ARG, and reach RUN alone, under both spellings. */
static void add_proxies(const json_t *args, json_t *env)
{
    static const char *const names[][2] = {{"HTTP_PROXY", "http_proxy"},
                                           {"HTTPS_PROXY", "https_proxy"},
                                           {"FTP_PROXY", "ftp_proxy"},
                                           {"ALL_PROXY", "all_proxy"},
                                           {"NO_PROXY", "no_proxy"}};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        json_t *value = json_object_get(args, names[i][0]) ?: json_object_get(args, names[i][1]);

        for (size_t j = 0; value && j < 2; j++)
            if (!json_object_get(env, names[i][j]))
                json_object_set(env, names[i][j], value);
    }
}

static void describe_run(const struct state *s, const struct instruction *in, json_t *action)
{
    json_t *argv = in->is_script ? interpreter_argv(instruction_word(in, 0)) : NULL;
    json_t *env = json_copy(s->variables);

    add_proxies(s->file->args, env);
    if (argv)
        json_object_set(action, "script", json_array_get(in->words, 0));
    json_object_update_new(action,
                           json_pack("{ss so so ss ss}", "kind", "run", "argv", argv ?: argv_of(s, in), "env",
                                     env, "user", setting(s, "user"), "workdir", setting(s, "workdir")));
}

static int perform(struct state *s, const struct instruction *in, json_t *action, struct error *err)
{
    switch (in->keyword) {
    case KEYWORD_ADD:
    case KEYWORD_COPY:
        return action_copy(in, &s->expander, setting(s, "workdir"), action, err);
    case KEYWORD_ARG:
        return set_args(s, in, err);
    case KEYWORD_ENV:
        return set_env(s, in, err);
    case KEYWORD_LABEL:
        return set_labels(s, in, err);
    case KEYWORD_USER:
        return set_user(s, in, err);
    case KEYWORD_WORKDIR:
        return set_workdir(s, in, action, err);
    case KEYWORD_CMD:
        json_object_set_new(s->settings, "cmd", argv_of(s, in));
        s->has_own_cmd = true;
        return 0;
    case KEYWORD_ENTRYPOINT:
        set_entrypoint(s, in);
        return 0;
    case KEYWORD_SHELL:
        json_object_set_new(s->settings, "shell", json_copy(in->words));
        return 0;
    case KEYWORD_RUN:
        describe_run(s, in, action);
        return 0;
    case KEYWORD_EXPOSE:
        json_object_set_new(action, "note", json_string("a sandbox's ports are reached without EXPOSE"));
        return 0;
    default:
        return 0;
    }
}

/* Every RUN repeats the variables and the shell, so actions can be far larger than their text. */
static size_t cost_of(const json_t *action)
{
    size_t entries =
        json_object_size(json_object_get(action, "env")) + json_array_size(json_object_get(action, "argv"));

    return entries * ENTRY_COST + json_dumpb(action, NULL, 0, JSON_COMPACT);
}

static bool fits_budget(const struct state *s, const json_t *action)
{
    const char *name;
    json_t *value;
    size_t size = 0;

    /* Many ARGs can name one long value at no cost, so this comes before the action is measured. */
    json_object_foreach (json_object_get(action, "env"), name, value)
        size += json_string_length(value);
    return size < *s->expander.budget && budget_spend(s->expander.budget, cost_of(action));
}

int actions_of_stage(const struct dockerfile *file, size_t stage, bool is_trial, json_t *settings,
                     json_t **ret, struct error *err)
{
    const struct dockerfile_stage *own = &file->stages[stage];
    _auto_json_ json_t *actions = json_array(), *args = json_object(), *variables = json_object();
    size_t budget = EXPANSION_BUDGET / file->instruction_count * (own->end - own->first + 1);
    struct state s = {
        .file = file,
        .settings = settings,
        .args = args,
        .variables = variables,
        .expander = {
            .variables = variables, .escape = file->escape, .is_trial = is_trial, .budget = &budget}};
    json_t *env = own_map(settings, "env");

    if (!json_object_get(env, "PATH"))
        json_object_set_new(env, "PATH", json_string(DEFAULT_PATH));
    if (json_object_get(settings, "labels"))
        own_map(settings, "labels");
    if (own->from_stage >= 0)
        json_object_update(args, json_object_get(settings, "args"));
    json_object_del(settings, "args");
    json_object_update(variables, env);
    json_object_update(variables, args);

    for (size_t i = own->first; i < own->end; i++) {
        const struct instruction *in = &file->instructions[i];
        json_t *action =
            json_pack("{si ss ss}", "line", (int)in->line, "text", buffer_text(&in->text), "kind", "none");

        json_array_append_new(actions, action);

        int r = perform(&s, in, action, err);
        if (r == 0 && !fits_budget(&s, action))
            r = expansion_too_large(err);
        if (r < 0) {
            error_prepend(err, "line %u", in->line);
            return r;
        }
    }
    if (stage != file->target && json_object_size(args) > 0)
        json_object_set(settings, "args", args);
    *ret = take_pointer(&actions);
    return 0;
}

int dockerfile_actions(const struct dockerfile *file, size_t stage, json_t *settings, json_t **ret_actions,
                       struct error *err)
{
    return actions_of_stage(file, stage, false, settings, ret_actions, err);
}
