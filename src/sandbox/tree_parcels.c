#include "sandbox/tree_parcels.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/furnish.h"
#include "sandbox/parcel.h"
#include "sandbox/sandbox.h"

#define KIND "tree"
#define PART "files"
#define FILES "/files"
/* Longer than a move or the rest of a build takes. */
#define RESERVATION_MS 1800000
/* A move's description may be here before the watch has brought the Record. */
#define RECORD_LATE_MS 5000

/* {parcel, used_at_ms, is_leaving?} by fleet id. */
static json_t *records;
static struct waiters records_changed = WAITERS_INIT(records_changed);

static int apply(const char *id, json_t *record, struct error *err)
{
    if (record)
        json_object_set(records, id, record);
    else
        json_object_del(records, id);
    waiters_wake(&records_changed);
    return 0;
}

void tree_parcels_open(void)
{
    records = json_object();
    fleet_follow(KIND, apply);
}

const char *base_fleet_id(void)
{
    static char id[CACHE_KEY_SIZE];

    if (!*id) {
        cache_key_of(json_pack("[s]", this_server->base_digest), id);
        id[SANDBOX_ID_SIZE - 1] = '\0';
    }
    return id;
}

const char *tree_fleet_id(const struct sandbox_template *tree)
{
    return text_equal(tree->id, BASE_TEMPLATE) ? base_fleet_id() : tree->id;
}

/* "" if it has none, or one that is being deleted. It lasts until the next wait. */
static const char *parcel_of(const char *id)
{
    const json_t *record = json_object_get(records, id);

    return json_object_get(record, "is_leaving") ? "" : json_get_text(record, "parcel");
}

static int put_record(const char *id, const char *parcel, bool is_leaving, struct error *err)
{
    return fleet_put(KIND, id,
                     json_pack("{ss sI so*}", "parcel", parcel, "used_at_ms", (json_int_t)clock_unix_ms(),
                               "is_leaving", is_leaving ? json_true() : NULL),
                     err);
}

static int64_t reservation_ms(void)
{
    return MIN_OF(RESERVATION_MS, (int64_t)this_server->config.builds.cache_retention_ms);
}

static int64_t unused_for_ms(const char *id)
{
    return clock_unix_ms() - json_get_integer(json_object_get(records, id), "used_at_ms");
}

static int is_gone(const char *id, struct error *err)
{
    return error_set(err, -EREMOTEIO, "the tree %s is not in the fleet's registry: build the template again",
                     id);
}

/* Every node hears of each write, so a use is stored only now and then. */
int tree_reserve(const struct sandbox_template *tree, struct error *err)
{
    const char *id = tree_fleet_id(tree);
    int r = -ESTALE;

    while (r == -ESTALE)
        r = !*parcel_of(id)                            ? is_gone(id, err)
            : unused_for_ms(id) < reservation_ms() / 4 ? 0
                                                       : put_record(id, parcel_of(id), false, err);
    return r;
}

static int open_parcel(struct parcel *parcel, const char *id, struct error *err)
{
    _auto_free_ char *subject = xasprintf("tree %s", id);

    return parcel_open(parcel, parcel_of(id), subject, err);
}

/* The codes of a parcel would make it seem that the caller has named or sent something wrong. */
static int explain(const struct parcel *parcel, const char *id, struct error *err)
{
    const struct error cause = *err;

    if (cause.code == -ENOENT)
        return is_gone(id, err);
    if (cause.code == -EBADMSG)
        return error_set(err, -EREMOTEIO,
                         "the parcel %s is refused, since %.200s: delete it from the fleet's registry, and "
                         "build the template again",
                         parcel->name, cause.message);
    return cause.code;
}

/* Its files are read where there is no network, key or password. Only an overlay would hide its whiteouts. */
static int push(const struct sandbox_template *tree, char ret_name[PARCEL_NAME_SIZE], struct error *err)
{
    const struct attachment files =
        tree->below ? attach_part(tree->id, PART_FILES, FILES) : attach_view(tree->id, NULL, FILES);
    _auto_free_ char *subject = xasprintf("tree %s", tree_fleet_id(tree));
    _auto_json_ json_t *description = json_object();
    _auto_parcel_ struct parcel parcel = {0};
    _auto_aide_ struct aide workshop = {0};
    _auto_tool_ struct tool packer = {0};

    if (workshop_start(&workshop, &files, 1, err) < 0 || parcel_begin(&parcel, subject, err) < 0 ||
        tool_start(&packer, &workshop, "pack-tree", json_pack("{ss}", "root", FILES), err) < 0 ||
        parcel_add(&parcel, PART, &packer.run.output, err) < 0 || tool_finish(&packer, NULL, err) < 0 ||
        parcel_send(&parcel, description, err) < 0)
        return err->code;
    text_copy(ret_name, PARCEL_NAME_SIZE, parcel.name);
    return 0;
}

static void discard(const char *name)
{
    struct error err;

    if (*name && parcel_delete(name, &err) < 0)
        log_warn("cannot delete the parcel %s, which nothing needs: %s", name, err.message);
}

/* `lost` is a parcel that its Record may name, and that the registry no longer has. */
static bool has_other_parcel(const char *id, const char *lost)
{
    return *parcel_of(id) && !text_equal(parcel_of(id), lost);
}

static int push_and_record(const struct sandbox_template *tree, const char *lost, struct error *err)
{
    const char *id = tree_fleet_id(tree);
    char ours[PARCEL_NAME_SIZE], replaced[PARCEL_NAME_SIZE];
    int r = push(tree, ours, err) ?: -ESTALE;

    while (r == -ESTALE) {
        if (has_other_parcel(id, lost)) {
            discard(ours);
            return 0;
        }
        text_copy(replaced, sizeof replaced, json_get_text(json_object_get(records, id), "parcel"));
        if ((r = put_record(id, ours, false, err)) == 0)
            discard(replaced);
    }
    return r;
}

int tree_publish(struct sandbox_template *tree, struct error *err)
{
    const char *id = tree_fleet_id(tree);
    _auto_parcel_ struct parcel parcel = {0};

    if (tree_reserve(tree, err) < 0 && (tree->is_absent || *parcel_of(id)))
        return err->code;
    if (*parcel_of(id)) {
        int r = open_parcel(&parcel, id, err);

        if (r != -ENOENT || tree->is_absent)
            return r < 0 ? explain(&parcel, id, err) : 0;
    }

    _auto_lock_ struct lock *turn = lock_take(&tree->pushing);
    return has_other_parcel(id, parcel.name) ? 0 : push_and_record(tree, parcel.name, err);
}

static int await_record(const char *id, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RECORD_LATE_MS);

    while (!*parcel_of(id))
        if (waiters_wait(&records_changed) < 0)
            return is_gone(id, err);
    return 0;
}

static int fill(const struct sandbox_template *tree, struct parcel *parcel, struct error *err)
{
    const struct attachment files = attach_part(tree->id, PART_FILES, FILES);
    _auto_aide_ struct aide workshop = {0};
    _auto_tool_ struct tool placer = {0};

    if (workshop_start(&workshop, &files, 1, err) < 0 ||
        tool_start(&placer, &workshop, "place-tree", json_pack("{ss}", "root", FILES), err) < 0 ||
        parcel_read(parcel, PART, err) < 0)
        return err->code;
    if (run_feed(&placer.run, &parcel->part, err) < 0)
        return explain(parcel, tree->id, err);
    if (tool_finish(&placer, NULL, err) < 0)
        return err->code = tool_error_code(&placer) == -ENOSPC ? -ENOSPC : -EIO;
    return 0;
}

int tree_pull(struct sandbox_template *tree, struct error *err)
{
    _auto_parcel_ struct parcel parcel = {0};
    struct error leftover;

    if (await_record(tree->id, err) < 0)
        return err->code;
    if (open_parcel(&parcel, tree->id, err) < 0)
        return explain(&parcel, tree->id, err);

    int r = template_make_folder(tree, err) ?: fill(tree, &parcel, err) ?: template_keep(tree, err);
    if (r < 0 && tree_remove(tree->id, &leftover) < 0)
        log_error("cannot delete a template's files: %s", leftover.message);
    return r;
}

/* The Record goes last, so that whatever is cut short here is finished by the next. */
static int withdraw(const char *id, struct error *err)
{
    char name[PARCEL_NAME_SIZE];

    text_copy(name, sizeof name, json_get_text(json_object_get(records, id), "parcel"));

    int r = (*parcel_of(id) ? put_record(id, name, true, err) : 0) ?: parcel_delete(name, err);
    if (r == 0 && text_equal(name, json_get_text(json_object_get(records, id), "parcel")))
        r = fleet_delete(KIND, id, err);
    return r == -ESTALE ? 0 : r;
}

int trees_withdraw_unused(const json_t *needed, int64_t unused_ms, struct error *err)
{
    /* A tag that is given from now on comes with a use, which `needed` does not know of. */
    int64_t until_ms = clock_unix_ms() - MAX_OF(unused_ms, reservation_ms());
    _auto_json_ json_t *candidates = json_copy(records);
    const json_t *record;
    const char *id;

    json_object_foreach (candidates, id, record) {
        if (!(record = json_object_get(records, id)))
            continue;

        bool is_unused = !json_object_get(needed, id) && json_get_integer(record, "used_at_ms") <= until_ms;
        if ((is_unused || !*parcel_of(id)) && withdraw(id, err) < 0)
            return err->code;
    }
    return 0;
}
