#include "api/access.h"

#include "api/console/origin.h"
#include "api/console/sessions.h"
#include "api/e2b/signature.h"
#include "api/node/relayed.h"
#include "api/recorder.h"
#include "api/upload_url.h"
#include "audit/trail.h"
#include "base/text.h"
#include "fleet/headers.h"
#include "fleet/records.h"
#include "sandbox/endings.h"
#include "sandbox/fence.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/metrics.h"
#include "sandbox/teams.h"
#include "sandbox/tripwires.h"

#include <openssl/crypto.h>

#define AUTO_RESUME_LEAST_MS 300000

bool secret_matches(const char *given, const char *secret)
{
    size_t length = strlen(secret);

    return given && strlen(given) == length && CRYPTO_memcmp(given, secret, length) == 0;
}

static const char *header(const struct request *request, const char *name)
{
    return http_header(&request->http->request, name);
}

int access_require(const struct request *request, enum permission permission, struct error *err)
{
    if (key_permits(request->key, permission))
        return 0;
    if (permission == MAY_OPERATE)
        return error_set(err, -EACCES, "this concerns all teams, so it takes the server's own key, which %s",
                         fleet_is_member() ? "is api-key in the nodes' Secret" : "\"hutch env\" prints");
    return error_set(err, -EACCES,
                     "the API key lacks the scope %s: \"hutch key create --scope %s\" makes one that has it",
                     permission_name(permission), permission_name(permission));
}

const char *access_key_secret(const struct request *request)
{
    /* It is all that Prometheus and some MCP clients can send. */
    bool takes_bearer = request->route->scope == SCOPE_AUDIT || text_equal(request->route->path, "/mcp");

    return header(request, "X-API-Key")
               ?: takes_bearer ? text_after_nocase(header(request, "Authorization") ?: "", "Bearer ")
                               : NULL;
}

static int check_session(struct request *request, const char *session, struct error *err)
{
    int r = console_check_origin(request, err);

    if (r < 0)
        return r;
    request->actor = "console";
    if (!(request->key = session_key(session)))
        return error_set(err, -EUNAUTHENTICATED,
                         "the session has ended: \"hutch console\" prints a link to a new one");
    return 0;
}

int access_check_key_is_active(const struct request *request, struct error *err)
{
    if (request->key && !key_is_active(request->key))
        return error_set(err, -EUNAUTHENTICATED, "the API key %s: get another from \"hutch key create\"",
                         request->key->revoked_at_ms ? "has been revoked" : "has expired");
    return 0;
}

static const char *source_of_keys(void)
{
    return fleet_is_member() ? "to a key from \"hutch key create\", or to api-key in the nodes' Secret"
                             : "as \"hutch env\" prints it";
}

static int check_key(struct request *request, struct error *err)
{
    const char *secret = access_key_secret(request);
    enum scope scope = request->route->scope;

    if (!secret)
        return error_set(err, -EUNAUTHENTICATED, "the X-API-Key header is missing: set E2B_API_KEY %s",
                         source_of_keys());

    int r = text_after(secret, SESSION_PREFIX) ? check_session(request, secret, err) : 0;
    if (r < 0)
        return r;
    if (!request->key && !(request->key = key_by_secret(cursor_of_string(secret))))
        return error_set(err, -EUNAUTHENTICATED,
                         "the API key is not valid on this server: set E2B_API_KEY %s", source_of_keys());
    if (access_check_key_is_active(request, err) < 0)
        return err->code;
    return scope == SCOPE_ANY_KEY
               ? 0
               : access_require(request,
                                scope == SCOPE_OPERATOR || scope == SCOPE_GATEWAY ? MAY_OPERATE
                                : scope == SCOPE_ADMIN                            ? MAY_ADMINISTER
                                : scope == SCOPE_AUDIT                            ? MAY_AUDIT
                                : scope == SCOPE_APPROVE                          ? MAY_APPROVE
                                                                                  : MAY_RUN,
                                err);
}

/*
 * Anybody may send traffic, which must not use up a team's requests. Nor must a flood lock out who can change
 * the quota, or find and revoke the key that floods.
 */
static int check_rate(const struct request *request, struct error *err)
{
    enum scope scope = request->route->scope;

    if (scope == SCOPE_PUBLIC || scope == SCOPE_TRAFFIC || scope == SCOPE_OPERATOR || scope == SCOPE_ADMIN ||
        scope == SCOPE_AUDIT || scope == SCOPE_APPROVE || scope == SCOPE_GATEWAY ||
        relayed_is_counted_elsewhere(request))
        return 0;
    return team_take_request(team_find(request->team), err);
}

static int check_not_moving(const struct sandbox *sandbox, struct error *err)
{
    return sandbox_is_fenced(sandbox) ? check_sandbox_is_here(sandbox, err) : 0;
}

static bool is_only_looked_at(const struct request *request)
{
    return text_equal(request->route->method, "GET") &&
           text_equal(strstr(request->route->path, "{id}"), "{id}");
}

static int admit_team(struct request *request, struct error *err)
{
    int r = relayed_catch_up(request, err) ?: check_key(request, err);

    if (r < 0)
        return r;
    request->team = request->key->team;
    request->actor = request->actor ?: "api-key";
    if (check_rate(request, err) < 0)
        return err->code;
    if (!strstr(request->route->path, "{id}"))
        return 0;

    request->sandbox = registry_find(buffer_text(&request->sandbox_id));
    request->names_unknown_sandbox = !request->sandbox;
    if (request->sandbox && strcmp(request->sandbox->team, request->team) != 0)
        sandbox_unref(&request->sandbox);
    if (request->sandbox)
        return is_only_looked_at(request) ? 0 : check_not_moving(request->sandbox, err);
    error_write(err, -ENOENT, "sandbox \"%.100s\" was not found", buffer_text(&request->sandbox_id));
    return ending_explain(request->team, buffer_text(&request->sandbox_id), err);
}

static int admit_gateway(struct request *request, struct error *err)
{
    if (http_header(&request->http->request, HEADER_FOR_CLIENT))
        return error_set(err, -EACCES, "only gateways may call the routes under " NODE_ROUTE);
    if (!request->http->connection->has_certificate && admit_team(request, err) < 0)
        return err->code;
    if (!fleet_is_member())
        return error_set(err, -ENOSYS, "this server is no node of a fleet: cluster.node makes it one");
    request->team = DEFAULT_TEAM;
    request->actor = "gateway";
    return 0;
}

static int admit_to_volume(struct request *request, struct error *err)
{
    const char *token = text_after_nocase(header(request, "Authorization") ?: "", "Bearer ");

    if (!(request->volume = volume_find(NULL, buffer_text(&request->path_name))))
        return error_set(err, -ENOENT, "volume \"%.100s\" was not found", buffer_text(&request->path_name));
    if (!secret_matches(token, request->volume->token))
        return error_set(
            err, -EUNAUTHENTICATED,
            "the Authorization header is missing or wrong: send \"Bearer\" and the volume's token");
    request->team = request->volume->team;
    request->actor = "volume-token";
    return check_rate(request, err);
}

static int check_sandbox_credential(struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request->sandbox;
    const char *token = header(request, "X-Access-Token");

    switch (request->route->scope) {
    case SCOPE_PUBLIC:
        request->actor = "anyone";
        return 0;
    case SCOPE_TRAFFIC:
        request->actor = "traffic";
        if (json_is_false(json_object_get(sandbox->options.network, "allowPublicTraffic")) &&
            !secret_matches(header(request, "E2b-Traffic-Access-Token"), sandbox->traffic_token))
            return error_set(err, -EFORBIDDEN,
                             "this sandbox takes no public traffic: send its traffic access token in the "
                             "e2b-traffic-access-token header");
        return 0;
    default:
        if (request->route->scope == SCOPE_SIGNED && !token && query_get(&request->query, "signature")) {
            request->actor = "signed-url";
            return signature_check(request, sandbox, err);
        }
        request->actor = "access-token";
        if (!secret_matches(token, sandbox->access_token))
            return error_set(
                err, -EUNAUTHENTICATED,
                "the X-Access-Token header is missing or wrong: send the sandbox's envdAccessToken");
        return 0;
    }
}

static bool is_of_visitor(const struct request *request)
{
    return request->route->scope == SCOPE_TRAFFIC || request->route->scope == SCOPE_PUBLIC;
}

/* A command can set off a tripwire before its own start has been answered. */
static int explain_loss(const struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request->sandbox;

    if (is_of_visitor(request))
        return err->code;
    if (sandbox->state == SANDBOX_GONE)
        return ending_explain(NULL, sandbox->id, err);
    if (check_not_frozen_by_tripwire(sandbox, err) < 0)
        error_prepend(err, "The sandbox was not found running");
    return err->code = -ESANDBOXGONE;
}

static int wake(struct request *request, struct error *err)
{
    struct sandbox *sandbox = request->sandbox;
    bool is_visitor = is_of_visitor(request);

    if (!sandbox_is_fenced(sandbox))
        lock_await_free(&sandbox->turn);
    if (check_not_moving(sandbox, err) < 0)
        return err->code;
    if (sandbox->options.tripwire)
        return is_visitor ? error_set(err, -ESANDBOXGONE, "The sandbox was not found running")
                          : check_not_frozen_by_tripwire(sandbox, err);
    if (sandbox_has_kept_memory(sandbox) && sandbox->options.auto_resume) {
        int r =
            sandbox_resume(sandbox, MAX_OF(sandbox->options.timeout_ms, AUTO_RESUME_LEAST_MS), false, err);

        /* A visitor is not told the team's name, nor what it holds. */
        if (r == -EUSERS && is_visitor)
            return error_set(err, r,
                             "the sandbox is paused, and there is no room to resume it: try again later");
        if (r < 0 && r != -ENOENT)
            return r;
        if (r > 0) {
            journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.resume", request->actor, "resumed by traffic");
            recorder_event(request, "sandbox.resume");
            audit_settle();
        }
    }
    if (sandbox_is_paused(sandbox)) /* The SDKs look for "was not found". */
        return error_set(err, -ESANDBOXGONE,
                         "The sandbox was not found running: it is paused, so connect to it first, or run "
                         "\"hutch resume\"");
    if (!sandbox_channel(sandbox)) {
        error_write(err, -ESANDBOXGONE, "The sandbox was not found");
        return explain_loss(request, err);
    }
    metrics_watch(sandbox);
    return 0;
}

static int admit_to_sandbox(struct request *request, struct error *err)
{
    int r;

    if (request->sandbox_id.size > 0)
        request->sandbox = registry_find(buffer_text(&request->sandbox_id));
    else if ((r = signature_find_sandbox(request, &request->sandbox, err)) < 0)
        return r;
    if (!request->sandbox) {
        request->names_unknown_sandbox = true;
        error_write(err, -ESANDBOXGONE, "The sandbox was not found");
        return ending_explain(NULL, buffer_text(&request->sandbox_id), err);
    }
    if ((r = check_sandbox_credential(request, err)) < 0)
        return r;
    request->team = request->sandbox->team;
    return check_rate(request, err) ?: wake(request, err);
}

void access_record(struct request *request, const struct error *failure)
{
    const char *action = request->route->action;

    recorder_outcome(request, failure);
    if (request->recorded || !action || !request->sandbox)
        return;
    request->recorded = true;
    journal_add(request->sandbox, failure ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, action, request->actor,
                "%s%s%s%s%s", action, request->subject.size > 0 ? " " : "", buffer_text(&request->subject),
                failure ? ": " : "", failure ? failure->message : "");
}

static void record_success(void *request)
{
    recorder_outcome(request, NULL);
    relayed_add_headers(request, NULL);
}

int access_perform(struct request *request, struct error *err)
{
    int r = 0;

    audit_call_begin(&request->call, &request->http->request);
    if (request->port != 0)
        r = admit_to_sandbox(request, err);
    else if (request->route->scope == SCOPE_VOLUME)
        r = admit_to_volume(request, err);
    else if (request->route->scope == SCOPE_UPLOAD && query_get(&request->query, "signature"))
        r = upload_url_admit(request, err) ?: check_rate(request, err);
    else if (request->route->scope == SCOPE_GATEWAY)
        r = admit_gateway(request, err);
    else if (request->route->scope != SCOPE_PUBLIC)
        r = admit_team(request, err);
    /* The gateway sends these again, so they are no refusals. */
    if (r == -ESANDBOXMOVING || (r == 0 && relayed_weigh_use(request, err) < 0))
        return err->code;
    if (r < 0) {
        recorder_refusal(request, err);
        return r;
    }

    /* A stream's reply starts before its request is read, so its handler records it. */
    request->http->before_reply = request->route->dialect == DIALECT_RPC_STREAM ? NULL : record_success;
    request->http->argument = request;
    r = request->route->handle(request, err);
    request->http->before_reply = NULL;
    if (r == -ESANDBOXGONE && request->port != 0 && !request->http->status)
        explain_loss(request, err);
    recorder_end_run(request, r < 0 ? err : NULL);
    access_record(request, r < 0 ? err : NULL);
    return r;
}
