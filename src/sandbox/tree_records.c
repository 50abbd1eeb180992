#include "sandbox/tree_records.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/parcel.h"
#include "sandbox/sandbox.h"

#define KIND "tree"
/* Longer than a move or the rest of a build takes. */
#define RESERVATION_MS 1800000
#define RECORD_LATE_MS 5000
/* A registry that spoils all it is given must not keep the nodes pushing. */
#define MEND_AGAIN_MS 600000
#define LOOK_FOR_DAMAGE_MS 60000

/* {parcel, used_at_ms, is_leaving?, is_damaged?, mended_at_ms?} by fleet id. */
static json_t *records;
static struct waiters records_changed = WAITERS_INIT(records_changed);
static bool has_new_damage;

static int apply(const char *id, json_t *record, struct error *err)
{
    if (record)
        json_object_set(records, id, record);
    else
        json_object_del(records, id);
    has_new_damage |= tree_record_is_damaged(id);
    waiters_wake(&records_changed);
    return 0;
}

void tree_records_open(void)
{
    records = json_object();
    fleet_follow(KIND, apply);
    /* The node is still starting. */
    has_new_damage = false;
}

static bool is_marked(const char *id, const char *mark)
{
    return json_is_true(json_object_get(json_object_get(records, id), mark));
}

static int64_t ms_since(const char *id, const char *time)
{
    return clock_unix_ms() - json_get_integer(json_object_get(records, id), time);
}

static const char *any_parcel(const char *id)
{
    return json_get_text(json_object_get(records, id), "parcel");
}

const char *tree_record_parcel(const char *id)
{
    return is_marked(id, "is_leaving") ? "" : any_parcel(id);
}

/* Takes the reference. */
static int amend(const char *id, json_t *changes, struct error *err)
{
    json_t *record = json_copy(json_object_get(records, id)) ?: json_object();

    json_object_update_new(record, changes);
    return fleet_put(KIND, id, record, err);
}

static json_t *now_as(const char *time)
{
    return json_pack("{sI}", time, (json_int_t)clock_unix_ms());
}

static int has_no_parcel(const char *id, struct error *err)
{
    return error_set(err, -EREMOTEIO, "the tree %s is not in the fleet's registry: build the template again",
                     id);
}

int tree_record_await(const char *id, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RECORD_LATE_MS);

    while (!*tree_record_parcel(id))
        if (waiters_wait(&records_changed) < 0)
            return has_no_parcel(id, err);
    return 0;
}

static int64_t reservation_ms(void)
{
    return MIN_OF(RESERVATION_MS, (int64_t)this_server->config.builds.cache_retention_ms);
}

/* Every node hears of each write, so a use is stored only now and then. */
int tree_record_reserve(const char *id, struct error *err)
{
    int r = -ESTALE;

    while (r == -ESTALE)
        r = !*tree_record_parcel(id)                            ? has_no_parcel(id, err)
            : ms_since(id, "used_at_ms") < reservation_ms() / 4 ? 0
                                                                : amend(id, now_as("used_at_ms"), err);
    return r;
}

static void discard(const char *parcel)
{
    struct error err;

    if (*parcel && parcel_delete(parcel, &err) < 0)
        log_warn("cannot delete the parcel %s, which nothing needs: %s", parcel, err.message);
}

bool tree_record_has_other(const char *id, const char *lost)
{
    return *tree_record_parcel(id) && !text_equal(tree_record_parcel(id), lost);
}

int tree_record_replace(const char *id, const char *lost, const char *parcel, struct error *err)
{
    char replaced[PARCEL_NAME_SIZE];
    int r = -ESTALE;

    while (r == -ESTALE) {
        if (tree_record_has_other(id, lost)) {
            discard(parcel);
            return 0;
        }
        text_copy(replaced, sizeof replaced, any_parcel(id));
        r = amend(id,
                  json_pack("{ss sI sb sb}", "parcel", parcel, "used_at_ms", (json_int_t)clock_unix_ms(),
                            "is_leaving", false, "is_damaged", false),
                  err);
    }
    if (r == 0)
        discard(replaced);
    return r;
}

bool tree_record_is_damaged(const char *id)
{
    return *tree_record_parcel(id) && is_marked(id, "is_damaged");
}

void tree_record_report_damage(const char *id, const char *parcel)
{
    struct error err;
    int r = -ESTALE;

    while (r == -ESTALE && text_equal(tree_record_parcel(id), parcel) && !tree_record_is_damaged(id))
        if ((r = amend(id, json_pack("{sb}", "is_damaged", true), &err)) < 0 && r != -ESTALE)
            log_warn("cannot report the damage to the tree %s: %s", id, err.message);
}

json_t *tree_records_await_damage(void)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LOOK_FOR_DAMAGE_MS);
    json_t *damaged = json_object(), *record;
    const char *id;

    while (!has_new_damage && waiters_wait(&records_changed) == 0)
        ;
    has_new_damage = false;
    json_object_foreach (records, id, record)
        if (tree_record_is_damaged(id))
            json_object_set_new(damaged, id, json_true());
    return damaged;
}

bool tree_record_claim_mending(const char *id)
{
    struct error ignored;

    return tree_record_is_damaged(id) && ms_since(id, "mended_at_ms") >= MEND_AGAIN_MS &&
           amend(id, now_as("mended_at_ms"), &ignored) == 0;
}

/*
 * This node may have been behind. Once it has seen the mark it knows every tag, since none can be given after
 * that. The Record goes last, so that whatever is cut short here is finished by the next.
 */
static int withdraw(const char *id, json_t *(*list_needed)(void), struct error *err)
{
    char parcel[PARCEL_NAME_SIZE];

    text_copy(parcel, sizeof parcel, any_parcel(id));
    if (!is_marked(id, "is_leaving") && amend(id, json_pack("{sb}", "is_leaving", true), err) < 0)
        return err->code;
    if (!is_marked(id, "is_leaving"))
        return 0;

    _auto_json_ json_t *needed = list_needed();
    if (json_object_get(needed, id))
        return amend(id, json_pack("{sb}", "is_leaving", false), err);
    return parcel_delete(parcel, err) ?: text_equal(parcel, any_parcel(id)) ? fleet_delete(KIND, id, err) : 0;
}

int tree_records_withdraw_unused(json_t *(*list_needed)(void), int64_t unused_ms, struct error *err)
{
    _auto_json_ json_t *needed = list_needed(), *candidates = json_copy(records);
    const json_t *record;
    const char *id;

    json_object_foreach (candidates, id, record) {
        bool is_unused = json_object_get(records, id) && !json_object_get(needed, id) &&
                         ms_since(id, "used_at_ms") >= MAX_OF(unused_ms, reservation_ms());

        if ((is_unused || is_marked(id, "is_leaving")) && withdraw(id, list_needed, err) < 0 &&
            err->code != -ESTALE)
            return err->code;
    }
    return 0;
}
