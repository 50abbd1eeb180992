#include "sandbox/lifecycle.h"
#include "api/e2b/create_options.h"
#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "api/failure.h"
#include "sandbox/tripwires.h"

#include <inttypes.h>

#define AGENT_ANSWERS_WITHIN_S 5

int handle_get(struct request *request, struct error *err)
{
    return replied(http_reply_json(request->http, 200, describe_detail(request, request->sandbox)));
}

int handle_kill(struct request *request, struct error *err)
{
    /* The SDKs kill as they leave a block, which must not destroy what was kept for inspection. */
    int r = check_not_frozen_by_tripwire(request->sandbox, err) ?: sandbox_kill(request->sandbox, err);

    return r < 0 ? r : replied(http_reply_empty(request->http, 204));
}

static int refuse_resize(const struct request *request, const char *field, int64_t current, struct error *err)
{
    int64_t asked = current;
    int r = json_field_integer(request->body, field, 0, INT32_MAX, &asked, err);

    if (r == 0 && asked != current)
        return error_set(err, -EINVAL,
                         "changing %s is not implemented in this version of hutch: it stays %" PRId64, field,
                         current);
    return r;
}

/* Returns as sandbox_resume() does. */
static int resume(struct request *request, int64_t default_timeout_s, struct error *err)
{
    static const char *const known[] = {"timeout", "memory", "cpuCount", "memoryMB", NULL};
    struct sandbox *sandbox = request->sandbox;
    bool keep_memory = true;
    int64_t timeout_ms;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        read_timeout(&request->server->config, request->body, "timeout", default_timeout_s, &timeout_ms,
                     err) < 0 ||
        json_field_bool(request->body, "memory", &keep_memory, err) < 0 ||
        refuse_resize(request, "cpuCount", cpu_count(sandbox), err) < 0 ||
        refuse_resize(request, "memoryMB", (int64_t)(sandbox->options.limits.memory / MIB), err) < 0)
        return err->code;

    int r = sandbox_resume(sandbox, timeout_ms, !keep_memory, err);
    if (r > 0)
        buffer_add_text(&request->subject, "(resumed)");
    return r;
}

int handle_connect(struct request *request, struct error *err)
{
    int r = resume(request, 300, err);

    return r < 0 ? r
                 : replied(http_reply_json(request->http, r > 0 ? 201 : 200,
                                           describe_connection(request, request->sandbox)));
}

int handle_resume(struct request *request, struct error *err)
{
    lock_await_free(&request->sandbox->turn);
    if (request->sandbox->state == SANDBOX_RUNNING)
        return error_set(err, -EALREADY, "sandbox \"%s\" is already running", request->sandbox->id);

    int r = resume(request, 15, err);
    return r < 0
               ? r
               : replied(http_reply_json(request->http, 201, describe_connection(request, request->sandbox)));
}

/* Any other failure is the pause's to find. */
static int check_agent_answers(struct sandbox *sandbox, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    /* A snapshot that is under way has frozen it. */
    lock_await_free(&sandbox->turn);

    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(AGENT_ANSWERS_WITHIN_S * 1000LL);
    int r = guest_call_open(&call, sandbox_channel(sandbox), GUEST_LIST, (struct cursor){0}, err)
                ?: guest_call_await_end(&call, err);
    if (r != -ETIMEDOUT)
        return 0;
    return error_set(err, -EINPROGRESS,
                     "sandbox \"%s\" runs on, since its agent has not answered in %d s: try again, or pause "
                     "it without requireHealthyGuest",
                     sandbox->id, AGENT_ANSWERS_WITHIN_S);
}

int handle_pause(struct request *request, struct error *err)
{
    static const char *const known[] = {"memory", "requireHealthyGuest", NULL};
    bool keep_memory = true, is_strict = false;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_bool(request->body, "memory", &keep_memory, err) < 0 ||
        json_field_bool(request->body, "requireHealthyGuest", &is_strict, err) < 0 ||
        (is_strict && check_agent_answers(request->sandbox, err) < 0))
        return err->code;
    if (sandbox_pause(request->sandbox, keep_memory, err) < 0) {
        /* The SDKs take every 409 to mean that it is paused already. */
        if (err->code != -EALREADY && status_of_error(err) == 409)
            err->code = -EINVAL;
        return err->code;
    }
    buffer_add_text(&request->subject, keep_memory ? "(with memory)" : "(files only)");
    return replied(http_reply_empty(request->http, 204));
}

static int set_timeout(struct request *request, const char *field, bool only_extend, struct error *err)
{
    int64_t timeout_ms;

    if (read_timeout(&request->server->config, request->body, field, 15, &timeout_ms, err) < 0 ||
        sandbox_set_timeout(request->sandbox, timeout_ms, only_extend, err) < 0)
        return err->code;
    buffer_printf(&request->subject, "%" PRId64 " s", timeout_ms / 1000);
    return replied(http_reply_empty(request->http, 204));
}

int handle_timeout(struct request *request, struct error *err)
{
    int r = request_read_json(request, err);

    if (r < 0)
        return r;
    if (json_is_null(json_object_get(request->body, "timeout") ?: json_null()))
        return error_set(err, -EINVAL,
                         "timeout is missing: give the seconds that the sandbox is to live from now");
    return set_timeout(request, "timeout", false, err);
}

int handle_refresh(struct request *request, struct error *err)
{
    int r = request_read_json(request, err);

    return r < 0 ? r : set_timeout(request, "duration", true, err);
}

static int replace_retention(struct sandbox_options *options, void *request, struct error *err)
{
    options->retention = (struct retention){.since_ms = clock_unix_ms()};
    return read_retention(((struct request *)request)->body, &options->retention, err);
}

int handle_paused_retention(struct request *request, struct error *err)
{
    if (request_read_json(request, err) < 0)
        return err->code;
    if (!json_object_get(request->body, "pausedRetentionSeconds"))
        return error_set(err, -EINVAL, "pausedRetentionSeconds is missing: give seconds, or null for none");
    return sandbox_change_options(request->sandbox, replace_retention, request, err)
               ?: replied(http_reply_empty(request->http, 204));
}
