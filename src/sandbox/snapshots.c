#include "sandbox/snapshots.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/survey.h"
#include "sandbox/warden_client.h"
#include "store/store.h"

#include <ctype.h>
#include <stdio.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"
#define SWEEP_EVERY_MS_MAX 60000

struct list snapshots = LIST_INIT(snapshots);

static struct snapshot *allocate(void)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);

    snapshot->references = 1;
    list_init(&snapshot->link);
    return snapshot;
}

struct snapshot *snapshot_new(const struct sandbox *source)
{
    struct snapshot *snapshot = allocate();

    random_name(snapshot->id, sizeof snapshot->id);
    text_copy(snapshot->team, sizeof snapshot->team, source->team);
    text_copy(snapshot->sandbox_id, sizeof snapshot->sandbox_id, source->id);
    text_copy(snapshot->body, sizeof snapshot->body, source->body);
    snapshot->from = template_ref(source->from);
    snapshot->isolation = source->isolation;
    snapshot->options = options_copy(&source->options);
    passage_clear(&snapshot->options.passage);
    return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

static void delete_files(void *argument)
{
    _auto_free_ char *id = argument;
    struct error err;

    if (warden_ask(WARDEN_DELETE_SNAPSHOT, id, &err) < 0)
        log_error("%s", err.message);
}

void snapshot_discard_files(const char *id)
{
    fiber_spawn(delete_files, xstrdup(id));
}

void snapshot_unref(struct snapshot **pointer)
{
    struct snapshot *snapshot = take_pointer(pointer);

    if (!snapshot || --snapshot->references > 0)
        return;
    if (*snapshot->id)
        snapshot_discard_files(snapshot->id);
    options_free(&snapshot->options);
    template_unref(&snapshot->from);
    free(snapshot);
}

static void unlist(struct snapshot *snapshot)
{
    if (list_empty(&snapshot->link))
        return;
    list_remove(&snapshot->link);
    snapshot_unref(&snapshot);
}

static void stamp(struct snapshot *snapshot)
{
    static int64_t latest_ms;

    snapshot->created_at_ms = latest_ms = MAX_OF(clock_unix_ms(), latest_ms + 1);
}

static int store(struct snapshot *snapshot, struct error *err)
{
    _auto_buffer_ struct buffer options = {0};

    stamp(snapshot);
    options_encode(&snapshot->options, &options);
    return store_add_snapshot(
        &(struct snapshot_row){snapshot->id, snapshot->team, snapshot->name, snapshot->sandbox_id,
                               snapshot->body, snapshot->from->id, isolation_name(snapshot->isolation),
                               buffer_text(&options), snapshot->is_checkpoint, snapshot->has_memory,
                               (int64_t)snapshot->generation, snapshot->created_at_ms},
        err);
}

int snapshot_renew(struct snapshot *snapshot, struct error *err)
{
    stamp(snapshot);
    return store_renew_snapshot(snapshot->id, snapshot->created_at_ms, err);
}

int snapshot_keep(struct snapshot *snapshot, struct error *err)
{
    /* The database answers in order, so the list follows it. */
    int r = store(snapshot, err);

    if (r < 0)
        return r;
    list_for_each (struct snapshot, other, &snapshots, link)
        if (*snapshot->name && text_equal(other->name, snapshot->name) &&
            text_equal(other->team, snapshot->team))
            unlist(other);
    list_append(&snapshots, &snapshot_ref(snapshot)->link);
    if (!snapshot->is_checkpoint)
        survey_snapshot(snapshot);
    return 0;
}

int snapshot_keep_hidden(struct snapshot *snapshot, const char *cache_key, struct error *err)
{
    snapshot_name_parse(HIDDEN_TEAM, cache_key, snapshot->name);
    return snapshot_keep(snapshot, err);
}

size_t snapshots_forget_hidden(bool (*is_unwanted)(const struct snapshot *snapshot, void *argument),
                               void *argument)
{
    struct error err;
    size_t count = 0;

    /* The list may change during each wait. */
    for (struct list *link = snapshots.next; link != &snapshots; link = link->next) {
        struct snapshot *snapshot = container_of(link, struct snapshot, link);

        if (!text_equal(snapshot->team, HIDDEN_TEAM) || !is_unwanted(snapshot, argument))
            continue;
        if (snapshot_forget(snapshot, &err) < 0) {
            log_error("%s", err.message);
            break;
        }
        count++;
        link = &snapshots;
    }
    return count;
}

int snapshot_forget(struct snapshot *snapshot, struct error *err)
{
    _auto_snapshot_ struct snapshot *held = snapshot_ref(snapshot);
    bool is_a_clients = !snapshot->is_checkpoint && !text_equal(snapshot->team, HIDDEN_TEAM);
    int r = store_delete_snapshot(snapshot->id, is_a_clients, err);

    /* Nobody would try again, and the next start drops a row that has no files. */
    if (r < 0 && snapshot->is_checkpoint) {
        log_warn("the row of a checkpoint stays until the next start: %s", err->message);
        r = 0;
    }
    if (r == 0)
        unlist(snapshot);
    return r;
}

bool snapshot_name_parse(const char *team, const char *text, char ret[SNAPSHOT_NAME_SIZE])
{
    const char *after_team = text_after(text, team);

    if (after_team && *after_team == '/')
        text = after_team + 1;
    if (snprintf(ret, SNAPSHOT_NAME_SIZE, "%s%s", text, strchr(text, ':') ? "" : ":" DEFAULT_TAG) >=
        SNAPSHOT_NAME_SIZE)
        return false;
    for (char *c = ret; *c; c++)
        *c = (char)tolower((uint8_t)*c);

    size_t name = strspn(ret, NAME_CHARACTERS),
           tag = strspn(ret + name + (ret[name] == ':'), NAME_CHARACTERS);
    return isalnum((uint8_t)*ret) && ret[name] == ':' && tag > 0 && !ret[name + 1 + tag];
}

struct snapshot *snapshot_find(const char *team, const char *text)
{
    char name[SNAPSHOT_NAME_SIZE];

    if (!snapshot_name_parse(team, text, name))
        return NULL;
    list_for_each (struct snapshot, snapshot, &snapshots, link)
        if (!snapshot->is_checkpoint && text_equal(snapshot->team, team) &&
            (text_equal(snapshot->name, name) ||
             text_equal(text_after(name, snapshot->id) ?: "", ":" DEFAULT_TAG)))
            return snapshot_ref(snapshot);
    return NULL;
}

size_t snapshots_of_team(const char *team)
{
    size_t count = 0;

    list_for_each (struct snapshot, snapshot, &snapshots, link)
        count += !snapshot->is_checkpoint && text_equal(snapshot->team, team);
    return count;
}

json_t *snapshot_public_id(const struct snapshot *snapshot)
{
    return *snapshot->name ? json_sprintf("%s/%s", snapshot->team, snapshot->name)
                           : json_sprintf("%s:" DEFAULT_TAG, snapshot->id);
}

static int load(const struct snapshot_row *row, struct error *err)
{
    struct snapshot *snapshot = allocate();

    text_copy(snapshot->id, sizeof snapshot->id, row->id);
    text_copy(snapshot->team, sizeof snapshot->team, row->team);
    text_copy(snapshot->name, sizeof snapshot->name, row->name);
    text_copy(snapshot->sandbox_id, sizeof snapshot->sandbox_id, row->sandbox_id);
    text_copy(snapshot->body, sizeof snapshot->body, row->body);
    snapshot->is_checkpoint = row->is_checkpoint;
    snapshot->has_memory = row->has_memory;
    snapshot->generation = (uint64_t)row->generation;
    snapshot->created_at_ms = row->created_at_ms;
    list_append(&snapshots, &snapshot->link);
    if (!(snapshot->from = template_by_id(row->template_id)) ||
        !isolation_parse(row->isolation, &snapshot->isolation) ||
        options_decode(row->options, &snapshot->options, err) < 0)
        return error_set(err, -EBADMSG,
                         "snapshot %s is of a kind that this hutch does not know: upgrade hutch", row->id);
    return 0;
}

static struct snapshot *find_expired(int64_t retention_ms)
{
    list_for_each (struct snapshot, snapshot, &snapshots, link)
        if (!snapshot->is_checkpoint && !text_equal(snapshot->team, HIDDEN_TEAM) &&
            snapshot->created_at_ms + retention_ms <= clock_unix_ms())
            return snapshot;
    return NULL;
}

static void sweep(void *unused)
{
    int64_t retention_ms = (int64_t)this_server->config.snapshot_retention_ms;
    struct error err;

    while (fiber_sleep(MIN_OF(retention_ms / 4, SWEEP_EVERY_MS_MAX)) == 0) {
        for (struct snapshot *old; (old = find_expired(retention_ms));) {
            log_info("deleting snapshot %s, which is older than snapshot.retention", old->id);
            if (snapshot_forget(old, &err) < 0) {
                log_error("%s", err.message);
                break;
            }
        }
    }
}

int snapshots_open(struct error *err)
{
    int r = store_each_snapshot(load, err);

    if (r == 0 && this_server->config.snapshot_retention_ms)
        fiber_spawn(sweep, NULL);
    return r;
}
