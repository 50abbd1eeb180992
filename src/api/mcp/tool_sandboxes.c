/* The tools that deal with whole sandboxes. */
#include "api/mcp/report.h"
#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "api/request.h"
#include "base/text.h"
#include "wire/share.h"

#define SANDBOXES_MAX 16
#define SNAPSHOTS_MAX 32

#define FILES_ONLY_PARAMETER                                                                                 \
    {                                                                                                        \
        "files_only", PARAMETER_FLAG, false, "Leave out its memory and running processes", 0, 0              \
    }

static int get_url(struct job *job, struct error *err)
{
    int64_t port = job_number(job, "port", 0);
    _auto_buffer_ struct buffer url = {0};

    if (port == ENVD_PORT || port == INTERPRETER_PORT)
        return error_set(err, -EINVAL, "port %d is hutch's own: serve on another", (int)port);
    buffer_printf(&url, "%s://%d-%s.%s/", this_server->config.public_url.tls ? "https" : "http", (int)port,
                  target_id(job), json_get_text(job->sandbox, "domain"));
    if (json_is_false(json_object_get(json_object_get(job->sandbox, "network"), "allowPublicTraffic")))
        remark_add(&job->remarks, "a visitor needs the sandbox's traffic token, which its owner has");
    return job_print(job, buffer_cursor(&url), err);
}

const struct tool get_url_tool = {
    .name = "get_url",
    .description = "Gives the URL at which the user can open a port of the sandbox. Inside, use localhost.",
    .parameters = {{"port", PARAMETER_NUMBER, true, "The port that the server listens on", 1, UINT16_MAX}},
    .needs_sandbox = true,
    .only_reads = true,
    .work = get_url,
};

static int snapshot(struct job *job, struct error *err)
{
    struct session *session = job->caller.session;
    _auto_commit_ struct job *committed = NULL;
    _auto_json_ json_t *made = NULL;

    if (job_commit(job, &committed, err) < 0)
        return err->code;
    session_prune(session);
    if (json_array_size(session->snapshots) >= SNAPSHOTS_MAX)
        return error_set(err, -EUSERS, "a session may have %d snapshots: discard one", SNAPSHOTS_MAX);
    if (inner_control(job->caller.key, "POST", "/sandboxes/{}/snapshots", target_id(job),
                      json_pack("{sb}", "memory", !job_flag(job, "files_only", false)), &made, err) < 0)
        return err->code;
    json_array_append_new(session->snapshots, json_string(json_get_text(made, "snapshotID")));
    remark_add(&job->remarks, "saved snapshot %s", json_get_text(made, "snapshotID"));
    return session_save(session, err);
}

const struct tool snapshot_tool = {
    .name = "snapshot",
    .description = "Saves the sandbox with its files, memory and processes, for rollback. It runs on.",
    .parameters = {FILES_ONLY_PARAMETER},
    .needs_sandbox = true,
    .work = snapshot,
};

static void name_what_stays(struct job *job)
{
    json_t *mount;
    size_t i;

    json_array_foreach (json_object_get(job->sandbox, "shares"), i, mount)
        if (text_equal(json_get_text(mount, "mode"), share_mode_name(SHARE_IN_PLACE)))
            remark_add(&job->remarks, "%s is the user's own folder, and was not taken back",
                       json_get_text(mount, "path"));
    json_array_foreach (json_object_get(job->sandbox, "volumeMounts"), i, mount)
        remark_add(&job->remarks, "%s is a volume, and was not taken back", json_get_text(mount, "path"));
}

/* The route keeps the sandbox's network policy, secrets and rules as they are now. */
static int rollback(struct job *job, struct error *err)
{
    const char *id = job_text(job, "snapshot");
    _auto_commit_ struct job *committed = NULL;
    _auto_json_ json_t *done = NULL;

    if (!ids_hold(job->caller.session->snapshots, id))
        return error_set(err, -ENOENT, "this session has no snapshot \"%.100s\": status lists those it has",
                         id);
    if (job_commit(job, &committed, err) < 0 ||
        inner_control(job->caller.key, "POST", "/hutch/v1/sandboxes/{}/rollback", target_id(job),
                      json_pack("{ss}", "snapshot", id), &done, err) < 0)
        return err->code;
    remark_add(&job->remarks, "sandbox %s is back at snapshot %s, with %s", target_id(job), id,
               json_is_true(json_object_get(done, "memory")) ? "its memory and processes"
                                                             : "its files, and no process running");
    name_what_stays(job);
    return 0;
}

const struct tool rollback_tool = {
    .name = "rollback",
    .description =
        "Takes the sandbox back to a snapshot. All that it has done since is lost. A fork's snapshot "
        "can be used too, to adopt what the fork did.",
    .parameters = {{"snapshot", PARAMETER_TEXT, true, "The snapshot's id", 0, 0}},
    .needs_sandbox = true,
    .work = rollback,
};

static int fork_sandbox(struct job *job, struct error *err)
{
    const struct caller *caller = &job->caller;
    int64_t count = job_number(job, "count", 1);
    _auto_commit_ struct job *committed = NULL;
    _auto_json_ json_t *results = NULL;
    struct error ignored;

    if (job_commit(job, &committed, err) < 0)
        return err->code;
    session_prune(caller->session);
    if (json_array_size(caller->session->sandboxes) + (size_t)count > SANDBOXES_MAX)
        return error_set(err, -EUSERS, "a session may have %d sandboxes, and has %zu: discard some",
                         SANDBOXES_MAX, json_array_size(caller->session->sandboxes));
    if (inner_control(caller->key, "POST", "/sandboxes/{}/fork", target_id(job),
                      json_pack("{sI sb sI}", "count", (json_int_t)count, "memory",
                                !job_flag(job, "files_only", false), "timeout", target_lease_seconds(caller)),
                      &results, err) < 0)
        return err->code;

    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        const char *id = json_get_text(json_object_get(result, "sandbox"), "sandboxID");

        if (!*id) {
            job->has_failed = true;
            remark_add(&job->remarks, "a fork failed: %s",
                       json_get_text(json_object_get(result, "error"), "message"));
            continue;
        }
        json_array_append_new(caller->session->sandboxes, json_string(id));
        remark_add(&job->remarks, "made fork %s: pass sandbox=\"%s\" to work in it", id, id);
        /* The copy of a sandbox that was attached to might otherwise stay paused for ever. */
        if (*setup_text(&caller->setup, "sandbox"))
            inner_control(
                caller->key, "PUT", "/sandboxes/{}/paused-retention", id,
                json_pack("{sI}", "pausedRetentionSeconds", (json_int_t)caller->setup.keep_ms / 1000), NULL,
                &ignored);
    }
    return session_save(caller->session, err);
}

const struct tool fork_tool = {
    .name = "fork",
    .description = "Makes running copies of the sandbox, with its files, memory and processes, to try things "
                   "side by side. The other tools take a copy's id as sandbox.",
    .parameters = {{"count", PARAMETER_NUMBER, false, "How many. Default: 1", 1, SANDBOXES_MAX - 1},
                   FILES_ONLY_PARAMETER},
    .needs_sandbox = true,
    .work = fork_sandbox,
};

/* Not the main sandbox, whose successor would lose whatever its owner had tightened since it was made. */
static int discard(struct job *job, struct error *err)
{
    struct session *session = job->caller.session;
    const char *id = job_text(job, "id");
    _auto_commit_ struct job *committed = NULL;

    if (job_commit(job, &committed, err) < 0)
        return err->code;

    bool is_snapshot = ids_hold(session->snapshots, id);
    if (!is_snapshot && (!ids_hold(session->sandboxes, id) || text_equal(id, session->first)))
        return error_set(err, -ENOENT, "this session has no fork or snapshot \"%.100s\": status lists them",
                         id);

    int r = inner_control(job->caller.key, "DELETE", is_snapshot ? "/templates/{}" : "/sandboxes/{}", id,
                          NULL, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    session_prune(session);
    remark_add(&job->remarks, "discarded %s", id);
    return session_save(session, err);
}

const struct tool discard_tool = {
    .name = "discard",
    .description = "Deletes a fork or a snapshot that is no longer needed.",
    .parameters = {{"id", PARAMETER_TEXT, true, "The fork's or the snapshot's id", 0, 0}},
    .work = discard,
};

static int describe_sandbox(const struct caller *caller, const char *id, struct buffer *out,
                            struct error *err)
{
    _auto_json_ json_t *sandbox = NULL;
    int r = inner_control(caller->key, "GET", "/v2/sandboxes/{}", id, NULL, &sandbox, err);

    if (r < 0)
        return r == -ENOENT ? 0 : r;

    const json_t *metadata = json_object_get(sandbox, "metadata"),
                 *allowed = json_object_get(json_object_get(sandbox, "network"), "allowOut");
    buffer_printf(out, "%s %s: %s, from %s, in the %s tier, with %lld MiB. Network: %s",
                  text_equal(id, target_default(caller)) ? "sandbox" : "fork", id,
                  json_get_text(sandbox, "state"), json_get_text(sandbox, "alias"),
                  json_get_text(sandbox, "isolation"), (long long)json_get_integer(sandbox, "memoryMB"),
                  json_string_value(json_object_get(metadata, "hutch.egress"))
                      ?: this_server->config.egress.fallback);
    for (size_t i = 0; i < json_array_size(allowed); i++)
        buffer_printf(out, "%s%s", i > 0 ? ", " : "; also ", json_string_value(json_array_get(allowed, i)));
    if (*json_get_text(metadata, "hutch.secrets"))
        buffer_printf(out, ". Variables that stand for secrets: %s",
                      json_get_text(metadata, "hutch.secrets"));
    buffer_add_text(out, "\n");
    return 0;
}

static int status(struct call *call, json_t **ret, struct error *err)
{
    const struct caller *caller = call->caller;
    const char *attached = setup_text(&caller->setup, "sandbox");
    _auto_buffer_ struct buffer text = {0};

    session_prune(caller->session);

    _auto_json_ json_t *ids = json_copy(caller->session->sandboxes);
    if (*attached)
        json_array_insert_new(ids, 0, json_string(attached));
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (describe_sandbox(caller, json_string_value(json_array_get(ids, i)), &text, err) < 0)
            return err->code;
    if (text.size == 0)
        remark_add(&text, *attached ? "the sandbox that this session is for is gone"
                                    : "there is no sandbox yet: the first call that needs one makes it");
    for (size_t i = 0; i < json_array_size(caller->session->snapshots); i++)
        buffer_printf(&text, "snapshot %s\n",
                      json_string_value(json_array_get(caller->session->snapshots, i)));
    list_for_each (struct job, job, &jobs, link)
        if (job->caller.session == caller->session && !job->end_was_reported)
            buffer_printf(&text, "job %s: %s, %s\n", job->id, job->tool->name,
                          job->has_ended ? "ended" : "running");
    *ret = report_of_text(&text, false);
    return 0;
}

const struct tool status_tool = {
    .name = "status",
    .description =
        "Lists this session's sandbox and forks with what they may reach, its snapshots, and the jobs "
        "whose end you have not seen.",
    .only_reads = true,
    .answer = status,
};
