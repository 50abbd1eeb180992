#include "api/node/relayed.h"

#include "api/node/use.h"
#include "base/text.h"
#include "fleet/headers.h"
#include "fleet/records.h"
#include "sandbox/admission.h"
#include "sandbox/fence.h"

#include <inttypes.h>
#include <stdio.h>

#define BEHIND_MS 2000

static bool is_relayed(const struct request *request)
{
    return request->http->connection->has_certificate;
}

static const char *from_gateway(const struct request *request, const char *name)
{
    return is_relayed(request) ? http_header(&request->http->request, name) : NULL;
}

int relayed_catch_up(const struct request *request, struct error *err)
{
    uint64_t revision;

    if (!text_to_u64(cursor_of_string(from_gateway(request, HEADER_REVISION) ?: ""), &revision))
        return 0;
    return fleet_catch_up((int64_t)revision, err);
}

bool relayed_is_counted_elsewhere(const struct request *request)
{
    const char *counter = from_gateway(request, HEADER_COUNTED_BY);

    return counter && !text_equal(counter, request->server->config.cluster.node);
}

bool relayed_means_other_snapshot(const struct request *request, const struct snapshot *snapshot)
{
    const char *given = from_gateway(request, HEADER_MADE_AT);
    uint64_t ms;

    return given &&
           !(snapshot && text_to_u64(cursor_of_string(given), &ms) && (int64_t)ms == snapshot->created_at_ms);
}

/* By the clock, since any node is behind for a moment. */
bool relayed_finds_node_behind(const struct request *request)
{
    static int64_t missed, missed_since_ms;
    uint64_t revision = 0;

    text_to_u64(cursor_of_string(from_gateway(request, HEADER_REVISION) ?: ""), &revision);
    if (fleet_has_applied(MIN_OF(missed, (int64_t)revision))) {
        missed = (int64_t)revision;
        missed_since_ms = clock_monotonic_ms();
    }
    return clock_monotonic_ms() - missed_since_ms > BEHIND_MS;
}

static bool may_grow(const struct request *request)
{
    static const char *const always[] = {"sandbox.create", "sandbox.fork", "sandbox.snapshot",
                                         "volume.create"},
                             *const if_paused[] = {"sandbox.connect", "sandbox.resume", "sandbox.rollback"};
    const char *action = request->route->action ?: "";

    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        if (text_equal(action, always[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(if_paused); i++)
        if (text_equal(action, if_paused[i]))
            return sandbox_is_paused(request->sandbox);
    return from_gateway(request, HEADER_MAY_GROW);
}

int relayed_weigh_use(const struct request *request, struct error *err)
{
    struct team *team = is_relayed(request) && may_grow(request) ? team_find(request->team) : NULL;
    const char *given = from_gateway(request, HEADER_ELSEWHERE);
    _auto_json_ json_t *amounts = NULL;

    if (!team)
        return 0;
    if (!given)
        return use_is_near_quota(team) ? error_set(err, -ENEEDSUSE, "team %s is near a quota", team->name)
                                       : 0;
    if (json_parse(cursor_of_string(given), &amounts, err) < 0)
        return err->code;
    use_note_elsewhere(team, amounts, true);
    return 0;
}

void relayed_add_headers(const struct request *request, const struct error *failure)
{
    struct http_exchange *http = request->http;
    char revision[24];

    if (failure && failure->code == -ESANDBOXMOVING)
        http_reply_add_header(http, HEADER_MOVING, "1");
    if (!is_relayed(request))
        return;
    snprintf(revision, sizeof revision, "%" PRId64, fleet_newest());
    if (request->port == 0)
        http_reply_add_header(http, HEADER_REVISION, revision);
    if (request->names_unknown_sandbox)
        http_reply_add_header(http, HEADER_UNKNOWN, "1");
    if (failure && failure->code == -ENEEDSUSE)
        http_reply_add_header(http, HEADER_NEEDS_USE, request->team);
    if (failure && refusal_is_of_team(failure))
        http_reply_add_header(http, HEADER_FINAL, "1");
}

bool client_has_tls(const struct request *request)
{
    return is_relayed(request) ? !!from_gateway(request, HEADER_CLIENT_TLS)
                               : request->http->connection->is_tls;
}
