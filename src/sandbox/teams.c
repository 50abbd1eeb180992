#include "sandbox/teams.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/sandbox.h"
#include "store/documents.h"
#include "store/store.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
#define HELPERS_AT_ONCE 16
#define STORE_EVERY_MS 60000
#define RECORD_KIND "team"

struct list teams = LIST_INIT(teams);
void (*on_fleets_quotas)(const char *team);

struct team *team_find(const char *name)
{
    list_for_each (struct team, team, &teams, link)
        if (text_equal(team->name, name))
            return team;
    return NULL;
}

static struct team *add(const char *name)
{
    struct team *team = xcalloc(1, sizeof *team);

    text_copy(team->name, sizeof team->name, name);
    for (int quota = 0; quota < QUOTA_COUNT; quota++)
        team->own_quotas[quota] = -1;
    waiters_init(&team->helper_ended);
    list_append(&teams, &team->link);
    return team;
}

static json_t *encode_quotas(const int64_t own[QUOTA_COUNT])
{
    json_t *quotas = json_array();

    for (int quota = 0; quota < QUOTA_COUNT; quota++)
        json_array_append_new(quotas, json_integer(own[quota]));
    return quotas;
}

static void decode_quotas(struct team *team, const json_t *document)
{
    const json_t *quotas = json_object_get(document, "quotas");

    for (size_t i = 0; i < QUOTA_COUNT; i++)
        team->own_quotas[i] =
            i < json_array_size(quotas) ? json_integer_value(json_array_get(quotas, i)) : -1;
}

/* In a fleet the quotas are shared, and each node has totals of its own. */
static int apply_record(const char *name, json_t *document, struct error *err)
{
    decode_quotas(team_find(name) ?: add(name), document);
    if (on_fleets_quotas)
        on_fleets_quotas(name);
    return 0;
}

static int store(struct team *team, bool synced, struct error *err)
{
    const struct team_totals *totals = &team->totals;

    team->has_unstored_totals = false;
    return store_put_document(LEDGER_TEAMS, team->name,
                              json_pack("{so s[ffff]}", "quotas", encode_quotas(team->own_quotas), "totals",
                                        totals->sandboxes, totals->sandbox_seconds, totals->cpu_seconds,
                                        totals->memory_gib_seconds),
                              synced, err);
}

int team_ensure(const char *name, struct team **ret, struct error *err)
{
    if (!isalnum((uint8_t)*name) || strlen(name) >= TEAM_SIZE || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, -EINVAL,
                         "\"%.100s\" cannot name a team: use up to %d lower-case letters, digits, - and _",
                         name, TEAM_SIZE - 1);
    if (fleet_is_member()) {
        int r = team_find(name) ? 0 : fleet_put(RECORD_KIND, name, json_object(), err);

        return (*ret = team_find(name)) ? 0 : r ?: error_set(err, -ESTALE, "team %s cannot be made: see the node's log", name);
    }
    /* Stored each time, since the first may have failed, and a key without its team would have no quota. */
    *ret = team_find(name) ?: add(name);
    return store(*ret, true, err);
}

int team_set_quotas(struct team *team, const int64_t own[QUOTA_COUNT], struct error *err)
{
    int64_t before[QUOTA_COUNT];

    if (fleet_is_member())
        return fleet_put(RECORD_KIND, team->name, json_pack("{so}", "quotas", encode_quotas(own)), err);
    /* First, since the totals may be stored meanwhile, and the quotas with them. */
    memcpy(before, team->own_quotas, sizeof before);
    memcpy(team->own_quotas, own, sizeof before);
    if (store(team, true, err) == 0)
        return 0;
    memcpy(team->own_quotas, before, sizeof before);
    return err->code;
}

uint64_t team_quota(const struct team *team, enum quota quota)
{
    return !team                         ? 0
           : team->own_quotas[quota] < 0 ? this_server->config.quotas[quota]
                                         : (uint64_t)team->own_quotas[quota];
}

int team_await_helper(struct team *team, struct team **ret_held, struct error *err)
{
    for (int r; team->helper_count == HELPERS_AT_ONCE;)
        if ((r = waiters_wait(&team->helper_ended)) < 0)
            return error_system(err, r, "wait for the team's other diffs and exports");
    team->helper_count++;
    *ret_held = team;
    return 0;
}

void team_end_helper(struct team **held)
{
    struct team *team = take_pointer(held);

    if (!team)
        return;
    team->helper_count--;
    waiters_wake(&team->helper_ended);
}

/* A second's worth may come at once. */
int team_take_request(struct team *team, struct error *err)
{
    double rate = (double)team_quota(team, QUOTA_REQUEST_RATE);

    if (rate == 0)
        return 0;

    int64_t now_ms = clock_monotonic_ms();
    double share =
        MAX_OF(rate - (double)team->elsewhere[QUOTA_REQUEST_RATE], rate / (double)(team->other_nodes + 1));
    team->requests_left = MIN_OF(
        MAX_OF(share, 1), team->requests_left + (double)(now_ms - team->requests_left_at_ms) * share / 1000);
    team->requests_left_at_ms = now_ms;
    if (team->requests_left < 1)
        return error_set(err, -EAGAIN, "team %s is at its quota of %.0f requests a second: slow down",
                         team->name, rate);
    team->requests_left--;
    team->requests.count++;
    return 0;
}

uint64_t team_request_rate(struct team *team)
{
    int64_t elapsed_ms = clock_monotonic_ms() - team->requests.since_ms;

    if (elapsed_ms >= 1000) {
        team->requests.rate = (team->requests.count * 1000 + (uint64_t)elapsed_ms / 2) / (uint64_t)elapsed_ms;
        team->requests.count = 0;
        team->requests.since_ms += elapsed_ms;
    }
    return team->requests.rate;
}

void team_account(struct sandbox *sandbox)
{
    struct team *team = sandbox->accounted_at_ms ? team_find(sandbox->team) : NULL;
    int64_t now_ms = clock_monotonic_ms();

    if (team) {
        double seconds = (double)(now_ms - sandbox->accounted_at_ms) / 1000;

        team->totals.sandbox_seconds += seconds;
        team->totals.cpu_seconds += seconds * (double)sandbox->options.limits.millicpus / 1000;
        team->totals.memory_gib_seconds += seconds * (double)sandbox->options.limits.memory / (double)GIB;
        team->has_unstored_totals = true;
    }
    sandbox->accounted_at_ms = sandbox->state == SANDBOX_RUNNING ? now_ms : 0;
}

void teams_account_all(void)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        team_account(sandbox);
}

void teams_close(void)
{
    struct error err;

    teams_account_all();
    list_for_each (struct team, team, &teams, link)
        if (team->has_unstored_totals && store(team, false, &err) < 0)
            log_error("cannot store what team %s has used: %s", team->name, err.message);
}

static void keep_storing(void *unused)
{
    while (fiber_sleep(STORE_EVERY_MS) == 0)
        teams_close();
}

int teams_open(struct error *err)
{
    _auto_json_ json_t *documents = json_object();
    json_t *document;
    const char *name;

    if (store_read_documents(LEDGER_TEAMS, documents, err) < 0)
        return err->code;
    add(DEFAULT_TEAM);
    json_object_foreach (documents, name, document) {
        struct team *team = team_find(name) ?: add(name);
        struct team_totals *totals = &team->totals;

        decode_quotas(team, fleet_is_member() ? NULL : document);
        json_unpack(json_object_get(document, "totals"), "[FFFF]", &totals->sandboxes,
                    &totals->sandbox_seconds, &totals->cpu_seconds, &totals->memory_gib_seconds);
    }
    fleet_follow(RECORD_KIND, apply_record);
    fiber_spawn(keep_storing, NULL);
    return 0;
}
