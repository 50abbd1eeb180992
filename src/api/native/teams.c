#include "sandbox/teams.h"

#include "api/e2b/create_options.h"
#include "api/native/handlers.h"
#include "api/recorder.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/admission.h"
#include "sandbox/lifecycle.h"
#include "template/catalog.h"
#include "template/storage.h"

static const char *const fields[QUOTA_COUNT + 1] = {
    "sandboxes", "cpus", "memoryMB", "diskMB", "lifetimeSeconds", "requestsPerSecond", "storageMB"};
static const double units[QUOTA_COUNT] = {1, 1000, MIB, MIB, 1000, 1, MIB};

static json_t *number(double value)
{
    return value == (double)(json_int_t)value ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *describe(const struct team *team)
{
    const struct consumption now = team_consumption(team->name);
    const struct team_totals *totals = &team->totals;
    json_t *quotas = json_object(), *used = json_pack("{sI}", "paused", (json_int_t)now.paused);

    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        json_object_set_new(quotas, fields[quota],
                            team_quota(team, quota) ? number((double)team_quota(team, quota) / units[quota])
                                                    : json_null());
        if (quota <= QUOTA_DISK)
            json_object_set_new(used, fields[quota], number((double)now.used[quota] / units[quota]));
    }
    json_object_set_new(used, fields[QUOTA_STORAGE], number((double)storage_used(team->name) / MIB));
    if (fleet_is_member())
        json_object_set_new(used, "snapshotsMB", number((double)storage_of_snapshots(team->name) / MIB));
    return json_pack("{ss so so s{so sf sf sf}}", "id", team->name, "quota", quotas, "used", used, "total",
                     "sandboxes", number(totals->sandboxes), "sandboxSeconds", totals->sandbox_seconds,
                     "cpuSeconds", totals->cpu_seconds, "memoryGiBSeconds", totals->memory_gib_seconds);
}

int handle_usage(struct request *request, struct error *err)
{
    json_t *list = json_array();

    teams_account_all();
    list_for_each (struct team, team, &teams, link)
        if (key_permits(request->key, MAY_OPERATE) || text_equal(team->name, request->team))
            json_array_append_new(list, describe(team));
    return replied(http_reply_json(request->http, 200, list));
}

/* A number sets it, null takes it away, "default" means the server's, and an absent one stays. */
static int read_quota(const json_t *given, enum quota quota, int64_t *own, struct error *err)
{
    double value = json_number_value(given) * units[quota];

    if (json_is_null(given))
        *own = 0;
    else if (text_equal(json_string_value(given) ?: "", "default"))
        *own = -1;
    else if (value >= 1 && value <= (double)(1024 * 1024 * GIB))
        *own = (int64_t)(value + 0.001) /* 0.29 * 1000 falls just short */;
    else if (given)
        return error_set(err, -EINVAL,
                         "%s must be a number above 0, null for no quota, or \"default\" for the server's",
                         fields[quota]);
    return 0;
}

static int read_quotas(json_t *body, int64_t own[QUOTA_COUNT], struct error *err)
{
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        if (read_quota(json_object_get(body, fields[quota]), quota, &own[quota], err) < 0)
            return err->code;
    return refuse_other_fields(body, "", fields, err);
}

int handle_set_quota(struct request *request, struct error *err)
{
    int64_t own[QUOTA_COUNT];
    struct team *team;

    if (request_read_json(request, err) < 0)
        return err->code;
    if (!(team = team_find(buffer_text(&request->path_name))))
        return error_set(err, -ENOENT, "team \"%.100s\" was not found: \"hutch key create --team\" makes one",
                         buffer_text(&request->path_name));
    memcpy(own, team->own_quotas, sizeof own);
    if (read_quotas(request->body, own, err) < 0 || team_set_quotas(team, own, err) < 0)
        return err->code;
    request->team = team->name;
    json_object_set(recorder_facts(request), "quota", request->body);
    sandboxes_plan_team(team->name);
    catalog_apply();
    return replied(http_reply_json(request->http, 200, describe(team)));
}
