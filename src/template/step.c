#include "template/builder.h"

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/decisions.h"
#include "sandbox/lifecycle.h"
#include "sandbox/travel.h"
#include "sandbox/warden_client.h"
#include "template/cache.h"
#include "template/dockerfile/dockerfile.h"

#define LAST_OUTPUT_SIZE (2 * KIB)

/* A small template may still need the server's usual size to be built. */
static struct limits limits_of_steps(const struct builder *builder)
{
    const struct config *config = &this_server->config;
    const json_t *asked = json_object_get(builder->build->record, "limits");

    return (struct limits){MAX_OF(config->defaults.millicpus, (uint64_t)json_get_integer(asked, "millicpus")),
                           MAX_OF(config->defaults.memory, (uint64_t)json_get_integer(asked, "memory")),
                           MIN_OF(config->builds.disk, config->ceilings.disk), config->ceilings.pids};
}

static int write_script(struct sandbox *sandbox, const char *script, struct error *err)
{
    struct bytes_source content = source_of_bytes(cursor_of_string(script));
    _auto_run_ struct run place = {0};

    return run_start_as_root(&place, sandbox_channel(sandbox), json_pack("[ssssss]", CHORES, "place-text", DOCKERFILE_SCRIPT_PATH, "0:0", "755", "script"), err)
               ?: run_feed(&place, &content.source, err) ?: run_finish(&place, err);
}

static void explain_failure(struct builder *builder, struct sandbox *sandbox, int64_t began_ms,
                            struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    _auto_buffer_ struct buffer denials = {0};
    struct error ignored;

    decisions_explain_since(sandbox, began_ms, "\n", &denials);
    if (denials.size > 0)
        build_add_output(builder->build, buffer_cursor(&denials));
    buffer_add_cursor(builder->last_output, buffer_cursor(&denials));
    warden_send(&call, warden_request_for(WARDEN_MEASURE, sandbox->body));
    if (warden_wait(&call, &ignored) < 0)
        return;
    if (call.reply.usage.out_of_memory_kills > 0)
        error_write(err, -EIO,
                    "ran out of memory: give the template more, unless it was the host that ran out");
    else if (!isolation_is_machine(sandbox->isolation) &&
             call.reply.usage.disk > sandbox->options.limits.disk / 20 * 19)
        error_write(err, -EIO, "filled its disk: raise build.disk");
}

static int do_chore(struct sandbox *sandbox, json_t *arguments, struct error *err)
{
    _auto_run_ struct run chore = {0};

    json_array_insert_new(arguments, 0, json_string(CHORES));
    return run_start_as_root(&chore, sandbox_channel(sandbox), arguments, err) ?: run_finish(&chore, err);
}

static int make_folder(struct sandbox *sandbox, const char *path, const char *user, struct error *err)
{
    return do_chore(sandbox, json_pack("[sss]", "make-folder", path, user), err);
}

static int run_command(struct builder *builder, json_t *action, struct sandbox *sandbox, struct error *err)
{
    const char *user = json_get_text(action, "user"), *workdir = json_get_text(action, "workdir");
    _auto_run_ struct run run = {.merges_outputs = true};
    _auto_buffer_ struct buffer envs = {0};
    int64_t began_ms = clock_unix_ms();
    struct cursor piece;
    int r;

    if (json_object_get(action, "script") && write_script(sandbox, json_get_text(action, "script"), err) < 0)
        return err->code;
    /* An earlier step may have cleaned it away. */
    if (*workdir == '/' && make_folder(sandbox, workdir, user, err) < 0)
        return err->code;
    add_template_envs(json_object_get(action, "env"), &envs);
    /* E2B's steps have no folder until one is set, and start at home. */
    if (!*workdir && json_object_get(action, "workdir"))
        workdir = "/";
    if (run_start(&run, sandbox_channel(sandbox), json_incref(json_object_get(action, "argv")),
                  (struct command){
                      .user = *user ? user : "0:0", .cwd = workdir, .sandbox_envs = buffer_cursor(&envs)},
                  err) < 0)
        return err->code;
    while ((r = source_next(&run.output, &piece, err)) > 0) {
        keep_tail(builder->last_output, piece, LAST_OUTPUT_SIZE);
        build_add_output(builder->build, piece);
    }
    build_add_output(builder->build, (struct cursor){0});
    if (r == 0 && (r = run_judge_exit(&run, err)) < 0)
        explain_failure(builder, sandbox, began_ms, err);
    if (r == 0)
        buffer_truncate(builder->last_output, 0);
    return r;
}

static int act(struct builder *builder, json_t *action, const struct stage *source, struct sandbox *sandbox,
               struct error *err)
{
    const char *kind = json_get_text(action, "kind");

    if (text_equal(kind, "run"))
        return run_command(builder, action, sandbox, err);
    if (text_equal(kind, "copy"))
        return copy_perform(builder, action, source, sandbox, err);
    if (text_equal(kind, "folder"))
        return make_folder(sandbox, json_get_text(action, "path"), json_get_text(action, "user"), err);
    return do_chore(sandbox, json_copy(json_object_get(action, "argv")), err);
}

/* Each has a sandbox of its own, so that no process lives on into the next. */
static int run_step(struct builder *builder, const struct stage *stage, json_t *action,
                    const struct stage *source, struct snapshot **ret, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox =
        sandbox_new_hidden(stage->tree, default_local_tier(this_server), limits_of_steps(builder));
    struct error ignored;

    if (sandbox_start(sandbox, stage->changes, NULL, err) < 0)
        return err->code;

    int r = act(builder, action, source, sandbox, err) ?: sandbox_snapshot(sandbox, false, true, ret, err);
    if (r == -ESANDBOXGONE)
        error_write(err, r, "its sandbox ended meanwhile");
    sandbox_kill(sandbox, &ignored);
    return r;
}

/* It follows the very files before it, and not their recipe, so a step that ran anew renews all after it. */
static int make_key(struct builder *builder, const struct stage *stage, json_t *action,
                    const struct stage *source, char ret[CACHE_KEY_SIZE], struct error *err)
{
    enum isolation isolation = default_local_tier(this_server);
    json_int_t disk = isolation_is_machine(isolation) ? (json_int_t)limits_of_steps(builder).disk : 0;
    json_t *meaning = json_copy(action);
    _auto_json_ json_t *parts =
        json_pack("[ssIso]", builder->team, isolation_name(isolation), disk, stage_identity(stage), meaning);

    json_object_del(meaning, "line");
    json_object_del(meaning, "text");
    if (!json_is_true(json_object_get(action, "is_named_by_content")))
        json_object_del(meaning, "upload");
    if (text_equal(json_get_text(action, "kind"), "copy") &&
        copy_describe(builder, action, source, parts, err) < 0)
        return err->code;
    cache_key_of(take_pointer(&parts), ret);
    return 0;
}

int step_perform(struct builder *builder, struct stage *stage, json_t *action, const struct stage *source,
                 struct error *err)
{
    _auto_snapshot_ struct snapshot *after = NULL;
    char key[CACHE_KEY_SIZE];

    if (json_object_get(action, "note"))
        build_say(builder->build, LOG_LEVEL_INFO, "%s", json_get_text(action, "note"));
    if (text_equal(json_get_text(action, "kind"), "none"))
        return 0;
    if (stage_make_room(stage, err) < 0 || make_key(builder, stage, action, source, key, err) < 0)
        return err->code;
    if (!builder->ignores_cache && (after = cache_find_step(key))) {
        /* The builder's own steps have no text. */
        if (json_object_get(action, "text"))
            build_say(builder->build, LOG_LEVEL_INFO, "CACHED");
    } else if (run_step(builder, stage, action, source, &after, err) < 0 ||
               snapshot_keep_hidden(after, key, err) < 0) {
        return err->code;
    }
    snapshot_unref(&stage->changes);
    stage->changes = take_pointer(&after);
    return 0;
}
