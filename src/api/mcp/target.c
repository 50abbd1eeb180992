#include "api/mcp/target.h"

#include "api/request.h"
#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define LABEL_LENGTH 12

const char *target_default(const struct caller *caller)
{
    const char *attached = setup_text(&caller->setup, "sandbox");

    return *attached ? attached : caller->session->first;
}

/* Half as long again as `idle`, so that not every call has to move the deadline and be recorded for that. */
json_int_t target_lease_seconds(const struct caller *caller)
{
    return MIN_OF((caller->setup.idle_ms * 3 / 2 + 999) / 1000,
                  (int64_t)(this_server->config.max_timeout_ms / 1000));
}

static int make_first(struct job *job, struct error *err)
{
    const struct caller *caller = &job->caller;
    struct session *session = caller->session;
    _auto_commit_ struct job *committed = NULL;
    _auto_json_ json_t *made = NULL;

    if (job_commit(job, &committed, err) < 0)
        return err->code;
    if (*session->first)
        return 0;

    const char *name = setup_text(&caller->setup, "session");
    _auto_free_ char *label = *name ? xstrdup(name) : xmemdup(session->digest, LABEL_LENGTH);
    json_t *order = setup_order(&caller->setup, label);
    json_object_set_new(order, "timeout", json_integer(target_lease_seconds(caller)));
    if (inner_control(caller->key, "POST", "/v2/sandboxes", NULL, order, &made, err) < 0) {
        error_prepend(err, "no sandbox could be made");
        return err->code;
    }
    text_copy(session->first, sizeof session->first, json_get_text(made, "sandboxID"));
    json_array_append_new(session->sandboxes, json_string(session->first));
    remark_add(&job->remarks, "made sandbox %s from the template %s, in the %s tier", session->first,
               json_get_text(made, "alias"), json_get_text(made, "isolation"));
    return session_save(session, err);
}

/* The call fails, for the model must learn that its files are gone before it works in a new one. */
static int report_loss(struct job *job, const char *id, struct error *err)
{
    struct session *session = job->caller.session;
    const struct error loss = *err;

    if (!text_equal(session->first, id))
        return err->code;
    *session->first = '\0';
    session_prune(session);
    return session_save(session, err)
               ?: error_set(err, loss.code, "%s. Its files are gone, and the next call makes a new sandbox",
                            loss.message);
}

static bool deadline_is_near(const struct job *job)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(target_id(job));

    return sandbox && !sandbox_is_paused(sandbox) &&
           sandbox->end_at_ms - clock_unix_ms() < target_lease_seconds(&job->caller) * 1000 * 5 / 6;
}

/* A failure is left to the next round, or to the job, which hears of a sandbox's end. */
static void renew_lease(const struct job *job)
{
    struct error ignored;

    if (deadline_is_near(job))
        inner_control(job->caller.key, "POST", "/sandboxes/{}/refreshes", target_id(job),
                      json_pack("{sI}", "duration", target_lease_seconds(&job->caller)), NULL, &ignored);
}

void target_keep_awake(void *argument)
{
    const struct job *job = argument;

    while (fiber_sleep(target_lease_seconds(&job->caller) * 1000 / 6) == 0)
        renew_lease(job);
}

/* A paused sandbox has no deadline. The one that it would get here must not cost its owner the files. */
static int resume(const struct job *job, struct error *err)
{
    const struct caller *caller = &job->caller;
    const char *id = target_id(job);

    if (text_equal(id, setup_text(&caller->setup, "sandbox")) &&
        text_equal(json_get_text(json_object_get(job->sandbox, "lifecycle"), "onTimeout"), "kill"))
        return error_set(err, -EPERM,
                         "sandbox %s is paused, and once resumed is killed at its deadline: ask the user to "
                         "run \"hutch resume %s --timeout DURATION\"",
                         id, id);
    return inner_control(caller->key, "POST", "/v2/sandboxes/{}/connect", id,
                         json_pack("{sI}", "timeout", target_lease_seconds(caller)), NULL, err);
}

int target_prepare(struct job *job, struct error *err)
{
    const struct caller *caller = &job->caller;
    const char *named = job_text(job, "sandbox");

    if (*named && !text_equal(named, target_default(caller)) && !ids_hold(caller->session->sandboxes, named))
        return error_set(err, -ENOENT, "this session has no sandbox \"%.100s\": status lists those it has",
                         named);
    if (!*named && !*target_default(caller) && make_first(job, err) < 0)
        return err->code;

    _auto_free_ char *id = xstrdup(*named ? named : target_default(caller));
    int r = inner_control(caller->key, "GET", "/v2/sandboxes/{}", id, NULL, &job->sandbox, err);
    if (r < 0)
        return r == -ENOENT ? report_loss(job, id, err) : r;

    _auto_sandbox_ struct sandbox *sandbox = registry_find(id);
    const char *workdir = setup_text(&caller->setup, "workdir");
    json_object_set_new(
        job->sandbox, "workdir",
        json_string(*workdir || !sandbox ? workdir : template_text(sandbox->from, "workdir")));
    if (text_equal(json_get_text(job->sandbox, "state"), "paused"))
        return resume(job, err);
    renew_lease(job);
    return 0;
}

const char *target_id(const struct job *job)
{
    return json_get_text(job->sandbox, "sandboxID");
}

const char *target_workdir(const struct job *job)
{
    return json_get_text(job->sandbox, "workdir");
}

void target_add_path(const struct job *job, const char *path, struct buffer *out)
{
    bool is_relative = *path != '/' && !text_equal(path, "~") && !text_after(path, "~/");

    if (is_relative && *target_workdir(job))
        buffer_printf(out, "%s%s", target_workdir(job), *path ? "/" : "");
    buffer_add_text(out, path);
}

int target_ask(const struct job *job, uint16_t port, struct inner_request request, struct inner *ret,
               struct error *err)
{
    const char *user = setup_text(&job->caller.setup, "user");
    _auto_buffer_ struct buffer fields = {0};

    buffer_add_cursor(&fields, request.fields);
    buffer_printf(&fields, "E2b-Sandbox-Port: %u\r\n", port);
    http_write_field(&fields, "E2b-Sandbox-Id", target_id(job));
    http_write_field(&fields, "X-Access-Token", json_get_text(job->sandbox, "envdAccessToken"));
    if (*user) {
        _auto_free_ char *login = xasprintf("%s:", user);

        buffer_add_text(&fields, "Authorization: Basic ");
        base64_encode(&fields, cursor_of_string(login));
        buffer_add_text(&fields, "\r\n");
    }
    request.fields = buffer_cursor(&fields);
    return inner_ask(ret, &request, err);
}

int target_post(const struct job *job, uint16_t port, const char *path, json_t *body, struct inner *ret,
                struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    json_write(&text, body);
    json_decref(body);
    return target_ask(job, port,
                      (struct inner_request){"POST", path, {0}, "application/json", buffer_cursor(&text)},
                      ret, err);
}

int target_file(const struct job *job, const char *method, const char *fields, struct cursor content,
                struct inner *ret, struct error *err)
{
    _auto_buffer_ struct buffer path = {0}, target = {0};

    if (!*job_text(job, "path") || strlen(job_text(job, "path")) >= PATH_MAX)
        return error_set(err, -EINVAL, "path must name a file, in fewer than %d bytes", PATH_MAX);
    target_add_path(job, job_text(job, "path"), &path);
    buffer_add_text(&target, "/files?path=");
    url_encode(&target, buffer_text(&path));
    return target_ask(job, ENVD_PORT,
                      (struct inner_request){method, buffer_text(&target), cursor_of_string(fields),
                                             "application/octet-stream", content},
                      ret, err);
}
