#include "template/storage.h"

#include "base/text.h"
#include "base/units.h"
#include "sandbox/metrics.h"
#include "sandbox/teams.h"
#include "sandbox/template_transit.h"
#include "sandbox/tripwires.h"
#include "template/catalog.h"

/* Templates share trees, and each counts once. */
static uint64_t size_of_new_trees(const struct sandbox_template *version, json_t *seen)
{
    uint64_t size = 0;

    for (; version && !json_object_get(seen, version->id); version = version->below) {
        json_object_set_new(seen, version->id, json_true());
        size += version->is_tree && !tree_is_others_base(version) ? version->size : 0;
    }
    return size;
}

static uint64_t sum_templates(const char *team, json_t *seen)
{
    uint64_t size = 0;

    list_for_each (struct catalog_entry, entry, &catalog, link)
        if (catalog_entry_is_base(entry))
            list_for_each (struct tag, tag, &entry->tags, link)
                size_of_new_trees(tag->version, seen); /* It is nobody's. */
    list_for_each (struct catalog_entry, entry, &catalog, link)
        if (text_equal(entry->team, team))
            list_for_each (struct tag, tag, &entry->tags, link)
                size += size_of_new_trees(tag->version, seen);
    return size;
}

/* With the trees that they alone keep. */
static uint64_t sum_snapshots(const char *team, json_t *seen)
{
    uint64_t size = 0;

    list_for_each (struct snapshot, snapshot, &snapshots, link)
        if (text_equal(snapshot->team, team) && !snapshot->is_checkpoint)
            size += snapshot->options.saved_size + size_of_new_trees(snapshot->from, seen);
    return size;
}

static uint64_t sum(const char *team, json_t *seen)
{
    uint64_t size = sum_templates(team, seen);

    return size + sum_snapshots(team, seen);
}

uint64_t storage_used(const char *team)
{
    _auto_json_ json_t *seen = json_object();

    return sum(team, seen);
}

uint64_t storage_of_snapshots(const char *team)
{
    _auto_json_ json_t *seen = json_object();

    sum_templates(team, seen);
    return sum_snapshots(team, seen);
}

static int admit(const char *team, uint64_t more, uint64_t freed, const struct sandbox_template *from,
                 struct error *err)
{
    uint64_t most = team_quota(team_find(team), QUOTA_STORAGE);
    _auto_json_ json_t *seen = json_object();
    char texts[3][SIZE_TEXT_SIZE];

    if (most == 0)
        return 0;

    uint64_t held = sum(team, seen) + team_find(team)->elsewhere[QUOTA_STORAGE];
    more += size_of_new_trees(from, seen);
    if (more > freed && held + more - freed > most)
        return error_set(err, -EUSERS,
                         "team %s has a quota of %s for storage, holds %s and needs %s more: delete some "
                         "snapshots or templates, or have the operator raise it with \"hutch quota\"",
                         team, units_format_size(most, texts[0]), units_format_size(held, texts[1]),
                         units_format_size(more - freed, texts[2]));
    tripwires_note_quota(team, NULL, "storage", (double)held / (double)most,
                         (double)(held + more - freed) / (double)most);
    return 0;
}

int storage_admit_snapshot(struct snapshot *snapshot, const struct sandbox *source, struct error *err)
{
    const struct limits *limits = &source->options.limits;
    struct usage usage;
    struct error ignored;

    /* One that is paused on disk has nothing to measure. */
    if (metrics_measure(source, &usage, &ignored) < 0)
        usage = (struct usage){.memory = limits->memory, .disk = limits->disk};
    snapshot->options.saved_size = usage.disk + (snapshot->has_memory ? usage.memory : 0);

    _auto_snapshot_ struct snapshot *namesake =
        *snapshot->name ? snapshot_find(snapshot->team, snapshot->name) : NULL;
    return admit(snapshot->team, snapshot->options.saved_size, namesake ? namesake->options.saved_size : 0,
                 snapshot->from, err);
}

int storage_admit_template(const char *team, const struct sandbox_template *version, struct error *err)
{
    return admit(team, 0, 0, version, err);
}

json_t *storage_bound_store(const char *team, json_t *order)
{
    json_object_set_new(order, "max_stored",
                        json_integer((json_int_t)team_quota(team_find(team), QUOTA_STORAGE)));
    return order;
}
