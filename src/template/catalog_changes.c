/* Each change is an edit of an entry's document, which is made anew if another node's came first. */
#include "template/catalog.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/template_transit.h"
#include "store/documents.h"
#include "template/catalog_fleet.h"
#include "template/catalog_private.h"

/* Whoever loses has seen another succeed, so only a crowd could use them up. */
#define TRIES_MAX 100

struct edit {
    int (*make)(const struct edit *edit, json_t *document, struct error *err);
    json_t *tags;
    const char *tag;
    struct sandbox_template *version;
    json_t *description; /* of the version, in a fleet */
    int64_t pool_size;
    bool is_public;
};

static json_t *document_of(const struct catalog_entry *entry)
{
    return fleet_is_member() ? catalog_shared_document(entry) : catalog_encode(entry);
}

static int commit(const char *id, json_t *document, struct error *err)
{
    json_object_set_new(document, "updated_at_ms", json_integer(clock_unix_ms()));
    if (fleet_is_member() ? catalog_share(id, document, err) < 0
                          : store_put_document(LEDGER_TEMPLATES, id, json_incref(document), true, err) < 0 ||
                                catalog_adopt(id, document, err) < 0)
        return err->code;
    catalog_apply();
    return 0;
}

static bool may_try_again(int outcome, int *tries)
{
    return outcome == -ESTALE && ++*tries < TRIES_MAX;
}

static int try_change(const char *id, const struct edit *edit, struct error *err)
{
    const struct catalog_entry *entry = catalog_find_by_id(id);

    if (!entry)
        return error_set(err, -ENOENT, "template \"%s\" was not found: it has been deleted", id);

    _auto_json_ json_t *document = document_of(entry);
    return edit->make(edit, document, err) ?: commit(id, document, err);
}

static int change(const char *id, struct edit edit, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&catalog_changing);
    int r, tries = 0;

    do
        r = try_change(id, &edit, err);
    while (may_try_again(r, &tries));
    return r;
}

static int check_new(const char *team, const char *name, struct error *err)
{
    struct template_name its;
    size_t count = 0;

    list_for_each (struct catalog_entry, entry, &catalog, link)
        count += text_equal(entry->team, team) && !catalog_entry_is_base(entry);
    if (count >= this_server->config.builds.max_templates)
        return error_set(err, -EUSERS,
                         "the team has its most templates: delete some, or raise template.max_count");
    list_for_each (struct snapshot, snapshot, &snapshots, link)
        if (text_equal(snapshot->team, team) &&
            (text_equal(snapshot->id, name) ||
             (template_name_parse(team, snapshot->name, &its, err) == 0 && text_equal(its.name, name))))
            return error_set(err, -EEXIST,
                             "\"%s\" is a snapshot's name: choose another, or delete that snapshot", name);
    return 0;
}

static int try_note_build(const char *team, const char *name, char ret_id[CATALOG_ID_SIZE], struct error *err)
{
    const struct catalog_entry *entry = catalog_find(team, name);
    _auto_json_ json_t *document = entry ? document_of(entry) : catalog_new_document(team, name);

    if (entry)
        text_copy(ret_id, CATALOG_ID_SIZE, entry->id);
    else if (check_new(team, name, err) < 0)
        return err->code;
    else
        random_name(ret_id, CATALOG_ID_SIZE);
    json_object_set_new(document, "build_count", json_integer(json_get_integer(document, "build_count") + 1));
    return commit(ret_id, document, err);
}

int catalog_note_build(const char *team, const char *name, char ret_id[CATALOG_ID_SIZE], struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&catalog_changing);
    int r, tries = 0;

    do
        r = try_note_build(team, name, ret_id, err);
    while (may_try_again(r, &tries));
    return r;
}

static int assign(const struct edit *edit, json_t *document, struct error *err)
{
    json_t *all = json_object_get(document, "tags");

    for (size_t i = 0; i < json_array_size(edit->tags); i++) {
        const char *name = json_string_value(json_array_get(edit->tags, i));
        int64_t size =
            edit->pool_size < 0 ? json_get_integer(json_object_get(all, name), "pool_size") : edit->pool_size;

        json_object_set_new(all, name, catalog_encode_tag(edit->version, clock_unix_ms(), (uint64_t)size));
    }
    if (edit->description)
        json_object_set(json_object_get(document, "versions"), edit->version->id, edit->description);
    return json_object_size(all) > TAGS_MAX
               ? error_set(err, -EUSERS, "a template may have %d tags: remove some", TAGS_MAX)
               : 0;
}

int catalog_assign(const char *id, json_t *tags, struct sandbox_template *version, int64_t pool_size,
                   struct error *err)
{
    _auto_json_ json_t *description = NULL;

    if (fleet_is_member() && !text_equal(version->id, BASE_TEMPLATE) &&
        template_reserve(version, &description, err) < 0)
        return err->code;
    return change(id,
                  (struct edit){assign, .tags = tags, .version = version, .description = description,
                                .pool_size = pool_size},
                  err);
}

static int remove_tags(const struct edit *edit, json_t *document, struct error *err)
{
    for (size_t i = 0; i < json_array_size(edit->tags); i++)
        json_object_del(json_object_get(document, "tags"), json_string_value(json_array_get(edit->tags, i)));
    return 0;
}

int catalog_remove_tags(const char *id, json_t *tags, struct error *err)
{
    return change(id, (struct edit){remove_tags, .tags = tags}, err);
}

static int set_pool(const struct edit *edit, json_t *document, struct error *err)
{
    if (json_object_set_new(json_object_get(json_object_get(document, "tags"), edit->tag), "pool_size",
                            json_integer(edit->pool_size)) < 0)
        return error_set(err, -ENOENT, "the tag %s was not found: a pool belongs to a tag", edit->tag);
    return 0;
}

int catalog_set_pool(const char *id, const char *tag, uint64_t size, struct error *err)
{
    return change(id, (struct edit){set_pool, .tag = tag, .pool_size = (int64_t)size}, err);
}

static int set_public(const struct edit *edit, json_t *document, struct error *err)
{
    json_object_set_new(document, "public", json_boolean(edit->is_public));
    return 0;
}

int catalog_set_public(const char *id, bool is_public, struct error *err)
{
    return change(id, (struct edit){set_public, .is_public = is_public}, err);
}

int catalog_delete(const char *id, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&catalog_changing);
    int r, tries = 0;

    if (text_equal(id, BASE_TEMPLATE))
        return error_set(err, -EACCES, "base is the server's own template, and cannot be deleted");
    do
        r = fleet_is_member() ? catalog_unshare(id, err) : store_delete_document(LEDGER_TEMPLATES, id, err);
    while (may_try_again(r, &tries));
    if (r < 0)
        return r;
    catalog_drop(id);
    catalog_apply();
    return 0;
}
