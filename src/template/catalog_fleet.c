#include "template/catalog_fleet.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/template_transit.h"
#include "sandbox/tree_parcels.h"
#include "sandbox/tree_records.h"
#include "store/documents.h"
#include "store/store.h"
#include "template/build.h"
#include "template/catalog_private.h"
#include "template/recipe_claims.h"

#define KIND "template"
#define BASE_RECORD DEFAULT_TEAM "/" BASE_TEMPLATE
/* etcd takes 1.5 MiB, and the document is a string in its Record. */
#define DOCUMENT_SIZE_MAX MIB
/* So that no team fills etcd. */
#define SIZE_OF_A_TEAM_MAX (16 * MIB)
#define FIRST_LOOK_MS 100
#define OFFER_AGAIN_MS 60000

/* The documents, by their Records' ids. */
static json_t *shared;
/* What stands for base's while it has no Record. */
static json_t *first_base;
static bool is_apply_due;

static char *record_id(const char *team, const char *name)
{
    return xasprintf("%s/%s", team, name);
}

static char *record_id_of(const json_t *document)
{
    return record_id(json_get_text(document, "team"), json_get_text(document, "name"));
}

static json_t *copy_document(const char *record)
{
    bool is_base = text_equal(record, BASE_RECORD);
    json_t *document = json_deep_copy(json_object_get(shared, record) ?: is_base ? first_base : NULL);

    if (is_base)
        catalog_add_own_base(document);
    return document;
}

/* Most creates want base, so it does not wait for its first use. */
static void bring_base(void)
{
    _auto_template_ struct sandbox_template *base = NULL;
    struct error err;

    if (catalog_resolve(DEFAULT_TEAM, BASE_TEMPLATE, &base, &err) == 0 && template_bring(base, &err) < 0)
        log_warn("%s", err.message);
}

static void apply_catalog(void *unused)
{
    is_apply_due = false;
    if (!catalog_is_in_use)
        return;
    catalog_apply();
    bring_base();
}

static void delete_builds(void *argument)
{
    _auto_free_ char *template_id = argument;

    builds_delete(template_id);
}

/* It never waits, so `shared` is always what a put replaces. */
static int apply(const char *record, json_t *document, struct error *err)
{
    _auto_json_ json_t *before = json_incref(json_object_get(shared, record));
    const char *id_before = json_get_text(before, "id");

    if (document)
        json_object_set(shared, record, document);
    else
        json_object_del(shared, record);

    _auto_json_ json_t *now = copy_document(record);
    if (before && !text_equal(id_before, json_get_text(now, "id"))) {
        catalog_drop(id_before);
        fiber_spawn(delete_builds, xstrdup(id_before));
    }
    if (!is_apply_due)
        fiber_spawn(apply_catalog, NULL);
    is_apply_due = true;
    return now ? catalog_adopt(json_get_text(now, "id"), now, err) : 0;
}

json_t *catalog_shared_document(const struct catalog_entry *entry)
{
    _auto_free_ char *record = record_id(entry->team, entry->name);

    return copy_document(record);
}

static json_t *tagged_versions(const json_t *document)
{
    json_t *kept = json_object(), *tag;
    const char *name;

    json_object_foreach (json_object_get(document, "tags"), name, tag) {
        const char *id = json_get_text(tag, "version");

        json_object_set(kept, id, json_object_get(json_object_get(document, "versions"), id));
    }
    return kept;
}

/* Only what grows is refused. */
static int check_teams_share(const char *record, const json_t *document, struct error *err)
{
    const char *team = json_get_text(document, "team"), *id;
    size_t size = json_dumpb(document, NULL, 0, JSON_COMPACT);
    json_t *before = json_object_get(shared, record), *other;

    if (before && size <= json_dumpb(before, NULL, 0, JSON_COMPACT))
        return 0;
    json_object_foreach (shared, id, other) {
        if (other != before && text_equal(json_get_text(other, "team"), team)) {
            size += json_dumpb(other, NULL, 0, JSON_COMPACT);
        }
    }
    if (size <= SIZE_OF_A_TEAM_MAX)
        return 0;
    return error_set(err, -EUSERS,
                     "team %s may take %llu MiB to describe its templates in a fleet: remove some", team,
                     SIZE_OF_A_TEAM_MAX / MIB);
}

int catalog_share(const char *id, json_t *document, struct error *err)
{
    _auto_free_ char *record = record_id_of(document);

    json_object_update_new(document, json_pack("{ss so}", "id", id, "versions", tagged_versions(document)));
    if (json_dumpb(document, NULL, 0, JSON_COMPACT) > DOCUMENT_SIZE_MAX)
        return error_set(err, -EUSERS,
                         "the tags of a fleet's template may take %llu MiB to describe: remove some",
                         DOCUMENT_SIZE_MAX / MIB);
    return check_teams_share(record, document, err) ?: fleet_put(KIND, record, json_incref(document), err);
}

int catalog_unshare(const char *id, struct error *err)
{
    const struct catalog_entry *entry = catalog_find_by_id(id);
    _auto_free_ char *record = entry ? record_id(entry->team, entry->name) : NULL;

    return entry ? fleet_delete(KIND, record, err) : 0;
}

static json_t *list_needed_trees(void)
{
    json_t *needed = json_object(), *document, *description;
    const char *record, *id;

    json_object_foreach (shared, record, document)
        json_object_foreach (json_object_get(document, "versions"), id, description)
            description_add_trees(description, needed);
    return needed;
}

void catalog_withdraw_unused(int64_t unused_ms)
{
    struct error err;

    if (fleet_is_member() && tree_records_withdraw_unused(list_needed_trees, unused_ms, &err) < 0)
        log_warn("cannot delete an unused tree from the registry: %s", err.message);
}

/* An entry from the state folder's time as a single server's. It holds a reference for each of its tags. */
struct earlier_entry {
    char id[CATALOG_ID_SIZE];
    json_t *document;
    struct sandbox_template **versions;
    size_t count;
};

static int offer(const struct earlier_entry *entry, struct error *err)
{
    _auto_free_ char *record = record_id_of(entry->document);
    json_t *descriptions = json_object(), *description;

    json_object_set_new(entry->document, "versions", descriptions);
    for (size_t i = 0; i < entry->count && !json_object_get(shared, record); i++) {
        if (template_publish(entry->versions[i], &description, err) < 0)
            return err->code;
        json_object_set_new(descriptions, entry->versions[i]->id, description);
    }
    if (!json_object_get(shared, record) && catalog_share(entry->id, entry->document, err) < 0 &&
        err->code != -ESTALE)
        return err->code;
    if (!text_equal(json_get_text(json_object_get(shared, record), "id"), entry->id))
        return error_set(err, -EEXIST, "the fleet has another of that name: delete that one");
    return store_delete_document(LEDGER_TEMPLATES, entry->id, err);
}

static void keep_offering(void *argument)
{
    _auto_free_ struct earlier_entry *entry = argument;
    struct error err;

    while (!catalog_is_in_use || !fleet_has_records())
        fiber_sleep(FIRST_LOOK_MS);
    while (offer(entry, &err) < 0) {
        log_warn("cannot bring this node's template %s into the fleet: %s",
                 json_get_text(entry->document, "name"), err.message);
        fiber_sleep(OFFER_AGAIN_MS);
    }
    while (entry->count > 0)
        template_unref(&entry->versions[--entry->count]);
    free(entry->versions);
    json_decref(entry->document);
}

static void offer_if_built(const char *id, json_t *document)
{
    json_t *tags = json_object_get(document, "tags"), *tag;
    struct earlier_entry entry = {.versions = xcalloc(json_object_size(tags) + 1, sizeof(void *))};
    const char *name;

    json_object_foreach (tags, name, tag) {
        const char *version_id = json_get_text(tag, "version");

        if (!text_equal(version_id, BASE_TEMPLATE) &&
            (entry.versions[entry.count] = template_by_id(version_id)))
            entry.count++;
    }
    if (entry.count == 0) {
        free(entry.versions);
        return;
    }
    text_copy(entry.id, sizeof entry.id, id);
    entry.document = json_incref(document);
    fiber_spawn(keep_offering, xmemdup(&entry, sizeof entry));
}

int catalog_join_fleet(json_t *stored, struct error *err)
{
    json_t *document;
    const char *id;

    shared = json_object();
    first_base = json_deep_copy(json_object_get(stored, BASE_TEMPLATE));
    json_object_update_new(first_base, json_pack("{ss s{} s{}}", "id", BASE_TEMPLATE, "tags", "versions"));
    if (apply(BASE_RECORD, NULL, err) < 0)
        return err->code;
    tree_parcels_open();
    recipe_claims_open();
    fleet_follow(KIND, apply);
    json_object_foreach (stored, id, document)
        offer_if_built(id, document);
    return 0;
}
