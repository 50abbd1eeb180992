/* What a node says of itself. */
#include "api/node/handlers.h"

#include "api/node/relayed.h"
#include "api/node/use.h"
#include "base/text.h"
#include "fleet/ids.h"
#include "fleet/records.h"
#include "sandbox/admission.h"
#include "sandbox/fence.h"
#include "sandbox/lifecycle.h"
#include "sandbox/parking.h"
#include "template/catalog.h"
#include "wire/sha256.h"

static void follow_quotas(const char *team)
{
    sandboxes_plan_team(team);
    catalog_apply();
}

void node_open(void)
{
    on_fleets_quotas = follow_quotas;
}

static bool is_held(const struct sandbox *sandbox)
{
    return !sandbox_is_hidden(sandbox) && sandbox->state != SANDBOX_STARTING;
}

/* What seldom changes, and may be long. */
static json_t *describe_holdings(void)
{
    json_t *tiers = json_array(), *newcomers = json_object(), *cached = json_object(), *name;
    _auto_json_ json_t *names = templates_describe_cached();
    char mark[NODE_MARK_LENGTH + 1];
    size_t i;

    for (enum isolation isolation = this_server->config.minimum_isolation; isolation < ISOLATION_COUNT;
         isolation++)
        if (tier_is_available(this_server, isolation))
            json_array_append_new(tiers, json_string(isolation_name(isolation)));
    json_array_foreach (names, i, name)
        json_object_set_new(cached, json_string_value(name), json_true());
    node_mark(this_server->config.cluster.node, mark);
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if (is_held(sandbox) && !text_after(sandbox->id, mark) && !sandbox_is_arriving(sandbox))
            json_object_set_new(newcomers, sandbox->id, json_true());
    return json_pack("{ss so ss so so}", "version", HUTCH_VERSION, "tiers", tiers, "cpu", cpu_description(),
                     "cached", cached, "newcomers", newcomers);
}

static void add_holdings_unless_known(json_t *status, const char *known_digest)
{
    _auto_json_ json_t *holdings = describe_holdings();
    _auto_buffer_ struct buffer text = {0};
    char digest[SHA256_HEX_SIZE];

    json_write(&text, holdings);
    json_object_set_new(status, "digest", json_string(sha256_hex(buffer_cursor(&text), digest)));
    if (!text_equal(digest, known_digest))
        json_object_set(status, "holdings", holdings);
}

int handle_node_status(struct request *request, struct error *err)
{
    const struct config *config = &request->server->config;
    _auto_template_ struct sandbox_template *base = NULL;
    json_int_t held = 0, live = 0, parked = 0;
    struct host_memory memory;
    struct error ignored;

    if (request_read_json(request, err) < 0 || read_host_memory(&memory, err) < 0)
        return err->code;
    list_for_each (struct team, team, &teams, link)
        use_note_elsewhere(team, json_object_get(json_object_get(request->body, "elsewhere"), team->name),
                           false);
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
        held += is_held(sandbox) && !sandbox_is_arriving(sandbox);
        parked += sandbox_parked_time(sandbox) > 0;
        live += sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_FROZEN;
    }

    json_t *status =
        json_pack("{ss sb sb sI sI sI sI sI so so}", "node", config->cluster.node, "can_create",
                  fleet_has_records() && !relayed_finds_node_behind(request) &&
                      catalog_resolve(DEFAULT_TEAM, BASE_TEMPLATE, &base, &ignored) == 0,
                  "is_full", registry_count() >= config->max_sandboxes || check_host_has_memory(&ignored) < 0,
                  "sandboxes", held, "live", live, "max_sandboxes", (json_int_t)config->max_sandboxes,
                  "memory", (json_int_t)memory.total, "memory_available", (json_int_t)memory.available,
                  "teams", use_describe_all(), "fenced", moves_describe_fenced());
    json_object_set_new(status, "parked", json_integer(parked));
    add_holdings_unless_known(status, json_get_text(request->body, "digest"));
    return replied(http_reply_json(request->http, 200, status));
}

static const char *reason_to_stay(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->options.metadata, "mcp.session")
               ? "it belongs to an MCP session, and those stay on their node"
               : move_obstacle(sandbox);
}

int handle_node_sandboxes(struct request *request, struct error *err)
{
    json_t *list = json_array();

    list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
        bool has_processes = sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_FROZEN;

        if (is_held(sandbox) && !sandbox_is_arriving(sandbox))
            json_array_append_new(list, json_pack("{ss ss sb sb ss* sI}", "id", sandbox->id, "isolation",
                                                  isolation_name(sandbox->isolation), "has_processes",
                                                  has_processes, "has_memory",
                                                  has_processes || sandbox_has_kept_memory(sandbox),
                                                  "obstacle", reason_to_stay(sandbox), "parked_at_ms",
                                                  (json_int_t)sandbox->options.passage.parked_at_ms));
    }
    return replied(http_reply_json(request->http, 200, list));
}

int handle_node_catch_up(struct request *request, struct error *err)
{
    return relayed_catch_up(request, err) ?: replied(http_reply_empty(request->http, 204));
}

int handle_node_use(struct request *request, struct error *err)
{
    struct team *team = team_find(buffer_text(&request->path_name));

    return replied(http_reply_json(request->http, 200, team ? use_describe(team) : json_array()));
}

/* A gateway has the list, and asks a node only whether the caller may see it. */
int handle_nodes(struct request *request, struct error *err)
{
    if (!request->http->connection->has_certificate)
        return error_set(err, -ENOSYS, "this server is no gateway of a fleet, so it has no nodes");
    return replied(http_reply_empty(request->http, 204));
}
