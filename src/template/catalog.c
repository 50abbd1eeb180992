#include "template/catalog.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/starter.h"
#include "sandbox/teams.h"
#include "sandbox/template_transit.h"
#include "sandbox/warm.h"
#include "store/documents.h"
#include "store/store.h"
#include "template/catalog_fleet.h"
#include "template/catalog_private.h"

struct list catalog = LIST_INIT(catalog);
bool catalog_is_in_use;
struct lock catalog_changing = LOCK_INIT(catalog_changing);

int template_name_parse(const char *team, const char *text, struct template_name *ret, struct error *err)
{
    if (!snapshot_name_parse(team, text, ret->name))
        return error_set(err, -EINVAL,
                         "\"%.100s\" cannot name a template: use letters, digits, . - and _, and an optional "
                         ":TAG, of up to %d together",
                         text, SNAPSHOT_NAME_SIZE - 1);

    char *colon = strchr(ret->name, ':');
    *colon = '\0';
    text_copy(ret->tag, sizeof ret->tag, colon + 1);
    ret->has_tag = strchr(text, ':');
    return 0;
}

int tag_name_parse(const char *text, char ret[SNAPSHOT_NAME_SIZE], struct error *err)
{
    _auto_free_ char *whole = xasprintf("a:%s", text);
    struct template_name parsed;

    if (template_name_parse("", whole, &parsed, err) < 0)
        return error_set(err, -EINVAL, "\"%.100s\" cannot be a tag: use letters, digits, . - and _", text);
    text_copy(ret, SNAPSHOT_NAME_SIZE, parsed.tag);
    return 0;
}

bool catalog_entry_is_base(const struct catalog_entry *entry)
{
    return text_equal(entry->id, BASE_TEMPLATE);
}

struct catalog_entry *catalog_find_by_id(const char *id)
{
    list_for_each (struct catalog_entry, entry, &catalog, link)
        if (text_equal(entry->id, id))
            return entry;
    return NULL;
}

struct catalog_entry *catalog_find(const char *team, const char *name_or_id)
{
    list_for_each (struct catalog_entry, entry, &catalog, link)
        if ((text_equal(entry->name, name_or_id) || text_equal(entry->id, name_or_id)) &&
            (text_equal(entry->team, team) || catalog_entry_is_base(entry)))
            return entry;
    return NULL;
}

struct tag *catalog_find_tag(const struct catalog_entry *entry, const char *name)
{
    list_for_each (struct tag, tag, &entry->tags, link)
        if (text_equal(tag->name, name))
            return tag;
    return NULL;
}

int catalog_resolve(const char *team, const char *text, struct sandbox_template **ret, struct error *err)
{
    struct template_name wanted;
    const struct catalog_entry *entry =
        template_name_parse(team, text, &wanted, err) < 0 ? NULL : catalog_find(team, wanted.name);

    if (!entry)
        return error_set(err, -ENOENT, "template \"%.100s\" was not found: \"hutch template ls\" lists them",
                         text);

    const struct tag *tag = catalog_find_tag(entry, wanted.tag);
    list_for_each (struct tag, other, &entry->tags, link)
        if (!tag && text_equal(other->version->id, wanted.tag))
            tag = other;
    if (!tag && list_empty(&entry->tags))
        return error_set(err, -ENOENT, "template \"%.100s\" was not found: no build of it has succeeded yet",
                         text);
    if (!tag)
        return error_set(
            err, -ENOENT,
            "template \"%.100s\" was not found with the tag %.100s: \"hutch template ls\" lists its tags",
            entry->name, wanted.tag);
    *ret = template_ref(tag->version);
    return 0;
}

json_t *catalog_encode_tag(const struct sandbox_template *version, int64_t assigned_at_ms, uint64_t pool_size)
{
    return json_pack("{ss sI sI}", "version", version->id, "assigned_at_ms", (json_int_t)assigned_at_ms,
                     "pool_size", (json_int_t)pool_size);
}

json_t *catalog_encode(const struct catalog_entry *entry)
{
    json_t *tags = json_object();

    list_for_each (struct tag, tag, &entry->tags, link)
        json_object_set_new(tags, tag->name,
                            catalog_encode_tag(tag->version, tag->assigned_at_ms, tag->pool_size));
    return json_pack("{ss ss so sb sI sI sI sI sI}", "team", entry->team, "name", entry->name, "tags", tags,
                     "public", entry->is_public, "created_at_ms", (json_int_t)entry->created_at_ms,
                     "updated_at_ms", (json_int_t)entry->updated_at_ms, "spawned_at_ms",
                     (json_int_t)entry->spawned_at_ms, "build_count", (json_int_t)entry->build_count,
                     "spawn_count", (json_int_t)entry->spawn_count);
}

static void drop_tags(struct list *tags)
{
    for (struct list *link; (link = list_pop(tags));) {
        _auto_free_ struct tag *tag = container_of(link, struct tag, link);

        tag->version->offers--;
        template_unref(&tag->version);
    }
}

/* Other nodes' entries come in any order. */
static struct catalog_entry *add_entry(const char *id, int64_t created_at_ms)
{
    struct catalog_entry *entry = xcalloc(1, sizeof *entry);
    struct list *next = &catalog;

    while (next->previous != &catalog &&
           container_of(next->previous, struct catalog_entry, link)->created_at_ms > created_at_ms)
        next = next->previous;
    text_copy(entry->id, sizeof entry->id, id);
    list_init(&entry->tags);
    list_append(next, &entry->link);
    return entry;
}

void catalog_drop(const char *id)
{
    _auto_free_ struct catalog_entry *entry = catalog_find_by_id(id);

    if (!entry)
        return;
    list_remove(&entry->link);
    drop_tags(&entry->tags);
}

void catalog_add_own_base(json_t *document)
{
    _auto_template_ struct sandbox_template *own = template_by_id(BASE_TEMPLATE);
    json_t *tags = json_object_get(document, "tags");

    if (!this_server->base_is_empty && !json_object_get(tags, DEFAULT_TAG))
        json_object_set_new(tags, DEFAULT_TAG,
                            catalog_encode_tag(own, json_get_integer(document, "created_at_ms"), 0));
}

static struct sandbox_template *find_version(const json_t *document, const char *id)
{
    const json_t *description = json_object_get(json_object_get(document, "versions"), id);
    struct sandbox_template *version = NULL;
    struct error ignored;

    if (!description)
        return template_by_id(id);
    template_from_description(description, &version, &ignored);
    return version;
}

int catalog_adopt(const char *id, json_t *document, struct error *err)
{
    struct catalog_entry *entry =
        catalog_find_by_id(id) ?: add_entry(id, json_get_integer(document, "created_at_ms"));
    struct list old = LIST_INIT(old);
    const char *name;
    json_t *encoded;
    int r = 0;

    text_copy(entry->team, sizeof entry->team, json_get_text(document, "team"));
    text_copy(entry->name, sizeof entry->name, json_get_text(document, "name"));
    entry->is_public = json_is_true(json_object_get(document, "public"));
    entry->created_at_ms = json_get_integer(document, "created_at_ms");
    entry->updated_at_ms = json_get_integer(document, "updated_at_ms");
    entry->build_count = json_get_integer(document, "build_count");
    entry->spawned_at_ms = MAX_OF(entry->spawned_at_ms, json_get_integer(document, "spawned_at_ms"));
    entry->spawn_count = MAX_OF(entry->spawn_count, json_get_integer(document, "spawn_count"));
    for (struct list *link; (link = list_pop(&entry->tags));)
        list_append(&old, link);
    json_object_foreach (json_object_get(document, "tags"), name, encoded) {
        const char *version_id = json_get_text(encoded, "version");

        /* In a fleet that stands for each node's own. */
        if (this_server->base_is_empty && text_equal(version_id, BASE_TEMPLATE))
            continue;

        struct tag tag = {.version = find_version(document, version_id),
                          .assigned_at_ms = json_get_integer(encoded, "assigned_at_ms"),
                          .pool_size = (uint64_t)json_get_integer(encoded, "pool_size")};

        if (!tag.version) {
            r = error_set(err, -EBADMSG, "the stored template %s:%s is damaged", entry->name, name);
            continue;
        }
        tag.version->offers++;
        text_copy(tag.name, sizeof tag.name, name);
        list_append(&entry->tags, &((struct tag *)xmemdup(&tag, sizeof tag))->link);
    }
    drop_tags(&old);
    return r;
}

json_t *catalog_new_document(const char *team, const char *name)
{
    int64_t latest_ms =
        list_empty(&catalog) ? 0 : container_of(catalog.previous, struct catalog_entry, link)->created_at_ms;

    return json_pack("{ss ss s{} sI}", "team", team, "name", name, "tags", "created_at_ms",
                     (json_int_t)MAX_OF(clock_unix_ms(), latest_ms + 1));
}

int catalog_open(struct error *err)
{
    _auto_json_ json_t *documents = json_object();
    json_t *document;
    const char *id;

    if (store_read_documents(LEDGER_TEMPLATES, documents, err) < 0)
        return err->code;
    if (!json_object_get(documents, BASE_TEMPLATE)) {
        json_object_set_new(documents, BASE_TEMPLATE,
                            document = catalog_new_document(DEFAULT_TEAM, BASE_TEMPLATE));
        json_object_set_new(document, "updated_at_ms", json_integer(clock_unix_ms()));
        if (store_put_document(LEDGER_TEMPLATES, BASE_TEMPLATE, json_incref(document), false, err) < 0)
            return err->code;
    }
    if (fleet_is_member())
        return catalog_join_fleet(documents, err);
    catalog_add_own_base(json_object_get(documents, BASE_TEMPLATE));
    json_object_foreach (documents, id, document)
        if (catalog_adopt(id, document, err) < 0)
            return err->code;
    return 0;
}

/* Together they hold no more than the team's sandboxes may. */
static void wish_for_pools(const struct team *team)
{
    uint64_t count_left = team_quota(team, QUOTA_SANDBOXES) ?: UINT64_MAX,
             memory_left = team_quota(team, QUOTA_MEMORY) ?: UINT64_MAX;

    list_for_each (struct catalog_entry, entry, &catalog, link) {
        if (!text_equal(entry->team, team->name))
            continue;
        list_for_each (struct tag, tag, &entry->tags, link) {
            uint64_t memory = template_limits(tag->version).memory,
                     size = MIN_OF(tag->pool_size, this_server->config.max_warm);

            size = MIN_OF(size, MIN_OF(count_left, memory_left / memory));
            warm_pool_wish(tag->version, default_local_tier(this_server), size);
            count_left -= size;
            memory_left -= size * memory;
        }
    }
}

void catalog_apply(void)
{
    const struct config *config = &this_server->config;
    const struct tag *base = catalog_find_tag(catalog_find_by_id(BASE_TEMPLATE), DEFAULT_TAG);

    catalog_is_in_use = true;
    warm_pools_forget_wishes();
    if (base) {
        warm_pool_wish(base->version, ISOLATION_GVISOR, config->warm_gvisors);
        warm_pool_wish(base->version, ISOLATION_MICROVM, config->warm_microvms);
        warm_pool_wish(base->version, ISOLATION_MICROVM_EMULATED, config->warm_microvms);
    }
    list_for_each (struct team, team, &teams, link)
        wish_for_pools(team);
    warm_images_sweep();
}

/* Counts of sandboxes are stored with other changes and here, so that a create never waits for them. */
void catalog_close(void)
{
    _auto_lock_ struct lock *turn = lock_take(&catalog_changing);
    struct error ignored;

    catalog_is_in_use = false;
    list_for_each (struct catalog_entry, entry, &catalog, link)
        if (entry->has_unstored_spawns && !fleet_is_member())
            store_put_document(LEDGER_TEMPLATES, entry->id, catalog_encode(entry), false, &ignored);
}

void catalog_note_spawn(const struct sandbox_template *from)
{
    struct catalog_entry *entry = catalog_find_by_id(template_text(from, "templateID"));

    if (!entry)
        return;
    entry->spawn_count++;
    entry->spawned_at_ms = clock_unix_ms();
    entry->has_unstored_spawns = true;
}

json_t *templates_describe_cached(void)
{
    json_t *names = json_array();

    list_for_each (struct catalog_entry, entry, &catalog, link)
        list_for_each (struct tag, tag, &entry->tags, link)
            if (!template_tree(tag->version)->is_absent) {
                json_array_append_new(names, json_sprintf("%s/%s:%s", entry->team, entry->name, tag->name));
                json_array_append_new(names, json_sprintf("%s/%s:%s", entry->team, entry->id, tag->name));
            }
    return names;
}
