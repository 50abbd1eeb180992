#include "api/node/use.h"

#include "sandbox/admission.h"
#include "template/storage.h"

#define EXACT_FOR_MS 2000
/* More than a fleet is likely to start for one team between two reports. */
#define SANDBOXES_UNSEEN 1000

json_t *use_describe(struct team *team)
{
    const struct consumption here = team_consumption(team->name);
    json_t *amounts = json_array();

    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        uint64_t amount = quota <= QUOTA_DISK           ? here.used[quota]
                          : quota == QUOTA_STORAGE      ? storage_of_snapshots(team->name)
                          : quota == QUOTA_REQUEST_RATE ? team_request_rate(team)
                                                        : 0;

        json_array_append_new(amounts, json_integer((json_int_t)amount));
    }
    /* Summed, this gives the number of nodes that take its requests. */
    json_array_append_new(amounts, json_integer(team_request_rate(team) > 0));
    return amounts;
}

static bool has_quota(const struct team *team)
{
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        if (quota != QUOTA_LIFETIME_MS && team_quota(team, quota))
            return true;
    return false;
}

json_t *use_describe_all(void)
{
    json_t *all = json_object(), *amount;
    size_t i;

    list_for_each (struct team, team, &teams, link) {
        _auto_json_ json_t *amounts = has_quota(team) ? use_describe(team) : NULL;

        json_array_foreach (amounts, i, amount)
            if (json_integer_value(amount) > 0)
                json_object_set(all, team->name, amounts);
    }
    return all;
}

void use_note_elsewhere(struct team *team, const json_t *amounts, bool is_exact)
{
    int64_t now_ms = clock_monotonic_ms();

    if (is_exact)
        team->elsewhere_is_exact_until_ms = now_ms + EXACT_FOR_MS;
    else if (now_ms < team->elsewhere_is_exact_until_ms)
        return;
    for (size_t quota = 0; quota < QUOTA_COUNT; quota++)
        team->elsewhere[quota] = (uint64_t)json_integer_value(json_array_get(amounts, quota));
    team->other_nodes = (uint64_t)json_integer_value(json_array_get(amounts, QUOTA_COUNT));
}

bool use_is_near_quota(struct team *team)
{
    const struct limits *usual = &this_server->config.defaults;
    const uint64_t each[] = {1, usual->millicpus, usual->memory, usual->disk};

    if (!has_quota(team))
        return false;

    const struct consumption here = team_consumption(team->name);
    for (enum quota quota = 0; quota <= QUOTA_DISK; quota++)
        if (team_quota(team, quota) &&
            here.used[quota] + team->elsewhere[quota] + SANDBOXES_UNSEEN * each[quota] >
                team_quota(team, quota))
            return true;
    return false;
}
