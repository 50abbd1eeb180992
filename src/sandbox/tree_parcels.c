#include "sandbox/tree_parcels.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/furnish.h"
#include "sandbox/parcel.h"
#include "sandbox/sandbox.h"
#include "sandbox/tree_records.h"

#define PART "files"
#define FILES "/files"
/* A create that waits for a silent registry could run on another node. */
#define OPEN_S 15

static const char *base_fleet_id(void)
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

struct sandbox_template *template_by_fleet_id(const char *id)
{
    return template_by_id(id) ?: text_equal(id, base_fleet_id()) ? template_by_id(BASE_TEMPLATE) : NULL;
}

static int open_parcel(struct parcel *parcel, const char *id, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(OPEN_S * 1000LL);
    _auto_free_ char *subject = xasprintf("tree %s", id);
    int r = parcel_open(parcel, tree_record_parcel(id), subject, err);

    return r != -ETIMEDOUT
               ? r
               : error_set(err, -EREMOTEIO, "the registry %.100s (cluster.registry) has not answered in %d s",
                           this_server->config.cluster.registry, OPEN_S);
}

static bool is_damage(int code)
{
    return code == -ENOENT || code == -EBADMSG;
}

/* The codes of a parcel would make it seem that the caller has named or sent something wrong. */
static int refuse(const struct parcel *parcel, const char *id, struct error *err)
{
    const struct error cause = *err;

    if (!is_damage(cause.code))
        return cause.code;
    log_error("the parcel %s of the tree %s is refused, since %s", parcel->name, id, cause.message);
    tree_record_report_damage(id, parcel->name);
    return error_set(
        err, -EREMOTEIO,
        "its parcel %s is refused, since %.150s. A node that has its files will push them anew: try "
        "again, or build the template again",
        parcel->name, cause.message);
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

/* `lost` is the parcel that is to be replaced, or "". */
static int push_and_record(struct sandbox_template *tree, const char *lost, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&tree->pushing);
    const char *id = tree_fleet_id(tree);
    char ours[PARCEL_NAME_SIZE];

    if (tree_record_has_other(id, lost))
        return 0;
    log_info("pushing the files %s of a template to the fleet's registry", id);
    return push(tree, ours, err) ?: tree_record_replace(id, lost, ours, err);
}

int tree_publish(struct sandbox_template *tree, struct error *err)
{
    const char *id = tree_fleet_id(tree);
    _auto_parcel_ struct parcel parcel = {0};

    if (tree_record_reserve(id, err) < 0 && (tree->is_absent || *tree_record_parcel(id)))
        return err->code;
    if (*tree_record_parcel(id)) {
        int r = open_parcel(&parcel, id, err);

        if (tree->is_absent || !(is_damage(r) || (r == 0 && tree_record_is_damaged(id))))
            return r < 0 ? refuse(&parcel, id, err) : 0;
    }
    return push_and_record(tree, parcel.name, err);
}

static void mend(const char *id)
{
    _auto_template_ struct sandbox_template *tree = template_by_fleet_id(id);
    char lost[PARCEL_NAME_SIZE];
    struct error err;

    text_copy(lost, sizeof lost, tree_record_parcel(id));
    if (!tree || !tree->is_tree || tree->is_absent || !tree_record_claim_mending(id))
        return;
    if (push_and_record(tree, lost, &err) < 0)
        log_warn("cannot push the damaged tree %s anew: %s", id, err.message);
    else
        log_info("the damaged tree %s has been pushed anew", id);
}

static void keep_mending(void *unused)
{
    while (fiber_sleep(0) == 0) {
        _auto_json_ json_t *damaged = tree_records_await_damage();
        const json_t *value;
        const char *id;

        json_object_foreach (damaged, id, value)
            mend(id);
    }
}

void tree_parcels_open(void)
{
    tree_records_open();
    fiber_spawn(keep_mending, NULL);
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
        return refuse(parcel, tree->id, err);
    if (tool_finish(&placer, NULL, err) < 0)
        return err->code = tool_error_code(&placer) == -ENOSPC ? -ENOSPC : -EIO;
    return 0;
}

int tree_pull(struct sandbox_template *tree, struct error *err)
{
    _auto_parcel_ struct parcel parcel = {0};
    struct error leftover;

    if (tree_record_await(tree->id, err) < 0)
        return err->code;
    if (open_parcel(&parcel, tree->id, err) < 0)
        return refuse(&parcel, tree->id, err);

    int r = template_make_folder(tree, err) ?: fill(tree, &parcel, err) ?: template_keep(tree, err);
    if (r < 0 && template_tree_remove(tree->id, &leftover) < 0)
        log_error("cannot delete a template's files: %s", leftover.message);
    return r;
}
