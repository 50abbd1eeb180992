#include "warden/lifecycle.h"

#include "base/file.h"
#include "warden/layer.h"

#include <fcntl.h>

static int find_running(const struct site *site, const char *id, struct record *ret,
                        const struct tier **ret_tier, struct error *err)
{
    int r = record_read(site, id, ret, err);

    return r < 0 ? r : tier_find(ret->isolation, ret_tier, err);
}

/* The keeper sees to the headroom. A larger disk gets its room now, since a writer can outrun the growth. */
static int make_room(const struct pool *pool, uint64_t disk, struct error *err)
{
    uint64_t wanted = disk > pool->headroom ? disk : 0;
    int r = pool_make_room(pool, wanted, err);

    if (r != -ENOSPC)
        return r;
    pool_await_deleted(pool);
    return pool_make_room(pool, wanted, err);
}

static int clear_way(const struct site *site, const struct launch *launch, struct error *err)
{
    int r;

    if (launch->layer_is_new && layer_exists(&site->pool, launch->id))
        return error_set(err, -EEXIST, "sandbox %s exists", launch->id);
    if (!launch->layer_is_new && !layer_exists(&site->pool, launch->id))
        return error_set(err, -ENOENT, "the files of %s are gone", launch->id);
    if (!launch->layer_is_new && ((r = lifecycle_end_processes(site, launch->id, err)) < 0 ||
                                  (r = lifecycle_release(site, launch->id, err)) < 0))
        return r;
    return make_room(&site->pool, launch->limits->disk, err);
}

int lifecycle_start(const struct site *site, const struct tier *tier, const struct launch *launch,
                    int ret_channel[CHANNEL_ENDS], struct error *err)
{
    struct error leftover;
    int r = clear_way(site, launch, err);

    if (r < 0 || (r = tier->start(site, launch, ret_channel, err)) == 0)
        return r;
    if (lifecycle_release(site, launch->id, &leftover) < 0 ||
        (launch->layer_is_new && lifecycle_delete_layer(site, launch->id, &leftover) < 0))
        log_warn("%s", leftover.message);
    return r;
}

int lifecycle_reopen(const struct site *site, const char *id, int ret_channel[CHANNEL_ENDS],
                     struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    int r = find_running(site, id, &record, &tier, err);

    if (r == 0)
        r = tier->reopen(site, &record, ret_channel, err);
    if (r == -ESRCH && !layer_exists(&site->pool, id))
        return error_set(err, -ENOENT, "nothing is left of %s", id);
    return r;
}

int lifecycle_capture(const struct site *site, const char *id, struct capture *ret, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    int r = find_running(site, id, &record, &tier, err);

    return r < 0 ? r : tier->capture(site, &record, ret, err);
}

int lifecycle_set_frozen(const struct site *site, const char *id, bool frozen, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    int r = find_running(site, id, &record, &tier, err);

    return r < 0 ? r : tier->set_frozen(site, &record, frozen, err);
}

int lifecycle_measure(const struct site *site, const char *id, struct usage *ret, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    int r;

    if ((r = record_read(site, id, &record, err)) < 0 ||
        (r = cgroup_measure(record_cgroup(site, &record), ret, err)) < 0)
        return r;
    return layer_measure(&site->pool, id, &ret->disk, err);
}

int lifecycle_end_processes(const struct site *site, const char *id, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    int r = find_running(site, id, &record, &tier, err);

    if (r == 0)
        r = tier->stop(site, &record, err);
    return r == -ESRCH ? 0 : r;
}

int lifecycle_release(const struct site *site, const char *id, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    int r = record_read(site, id, &record, err);

    if (r == -ESRCH)
        record.cgroup_home = site->cgroups.home; /* Its start may have failed before the record. */
    else if (r < 0)
        return r;
    if ((r = cgroup_remove(record_cgroup(site, &record), err)) < 0)
        return r;

    /* An earlier server's home goes with its last sandbox. */
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (strcmp(record.cgroup_home.paths[i], site->cgroups.home.paths[i]) != 0)
            unlinkat(site->cgroups.host_root_fd, record.cgroup_home.paths[i], AT_REMOVEDIR);
    record_remove(site, id);
    return 0;
}

int lifecycle_delete_layer(const struct site *site, const char *id, struct error *err)
{
    return layer_destroy(&site->pool, id, err);
}

int lifecycle_list(const struct site *site, struct buffer *out, struct error *err)
{
    _auto_(folder_close) DIR *layers = folder_open(site->pool.layers_fd, ".");
    _auto_(folder_close) DIR *records = folder_open(site->pool.records_fd, ".");

    if (!layers || !records)
        return error_errno(err, "list the sandboxes in the pool");
    for (struct dirent *entry; (entry = folder_next(layers));)
        buffer_add_string(out, entry->d_name);
    for (struct dirent *entry; (entry = folder_next(records));)
        if (!layer_exists(&site->pool, entry->d_name))
            buffer_add_string(out, entry->d_name);
    return 0;
}
