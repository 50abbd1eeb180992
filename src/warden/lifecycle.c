#include "warden/lifecycle.h"

#include "warden/layer.h"

#include <fcntl.h>
#include <sys/socket.h>

static int find_running(const struct site *site, const char *id, struct record *ret,
                        const struct tier **ret_tier, struct error *err)
{
    int r = record_read(site, id, ret, err);

    return r < 0 ? r : tier_find(ret->isolation, ret_tier, err);
}

static int clear_way(const struct site *site, const struct launch *launch, struct error *err)
{
    int r;

    if (launch->layer_is_new && layer_exists(&site->pool, SHELF_LAYERS, launch->id))
        return error_set(err, -EEXIST, "sandbox %s exists", launch->id);
    if (!launch->layer_is_new && !layer_exists(&site->pool, SHELF_LAYERS, launch->id))
        return error_set(err, -ENOENT, "the files of %s are gone", launch->id);
    if (!launch->layer_is_new && ((r = lifecycle_end_processes(site, launch->id, err)) < 0 ||
                                  (r = lifecycle_release(site, launch->id, err)) < 0))
        return r;
    /* The keeper sees to the headroom. A larger disk gets its room now, since a writer can outrun the growth.
     */
    return pool_insist_on_room(
        &site->pool,
        launch->limits->disk > site->pool.headroom && !launch->is_unreserved ? launch->limits->disk : 0, 0,
        err);
}

int lifecycle_start(const struct site *site, const struct tier *tier, const struct launch *launch,
                    const char *memory_folder, int ret_channel[CHANNEL_ENDS], struct error *err)
{
    struct error leftover;
    int r = clear_way(site, launch, err);

    if (r < 0)
        return r;
    r = memory_folder ? tier->restore(site, launch, memory_folder, ret_channel, err)
                      : tier->start(site, launch, ret_channel, err);
    if (r == 0)
        return 0;
    close_fd(&ret_channel[CHANNEL_READ_END]);
    close_fd(&ret_channel[CHANNEL_WRITE_END]);
    if (lifecycle_end_processes(site, launch->id, &leftover) < 0 ||
        lifecycle_release(site, launch->id, &leftover) < 0 ||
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
    if (r == -ESRCH && !layer_exists(&site->pool, SHELF_LAYERS, id))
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

int lifecycle_watch_execs(const struct site *site, const struct launch *launch, int *ret_fd,
                          struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    int ends[2], r = find_running(site, launch->id, &record, &tier, err);

    if (r < 0)
        return r;
    if (!tier->watch_execs || record.isolation != launch->isolation)
        return error_set(err, -EINVAL, "the warden was given a wrong tier");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "make a socket");

    _auto_close_ int out_fd = ends[1];
    *ret_fd = ends[0];
    return tier->watch_execs(&record, launch, out_fd, err);
}

int lifecycle_set_frozen(const struct site *site, const char *id, bool frozen, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;
    /* A save that our predecessor began may still be under way. */
    _auto_close_ int lock = record_lock(site, id);
    int r = find_running(site, id, &record, &tier, err);

    return r < 0 ? r : tier->set_frozen(site, &record, frozen, err);
}

int lifecycle_flush(const struct site *site, const char *id, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;

    return find_running(site, id, &record, &tier, err) ?: tier->flush ? tier->flush(site, &record, err) : 0;
}

int lifecycle_explain(const struct site *site, const char *id, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier;

    return find_running(site, id, &record, &tier, err)
               ?: tier->explain ? tier->explain(site, &record, err)
                                : 0;
}

int lifecycle_measure(const struct site *site, const char *id, struct usage *ret, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    int r;

    if ((r = record_read(site, id, &record, err)) < 0 ||
        (r = cgroup_measure(record_cgroup(site, &record), ret, err)) < 0)
        return r;
    return layer_measure(&site->pool, SHELF_LAYERS, id, &ret->disk, err);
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
    return layer_destroy(&site->pool, SHELF_LAYERS, id, err);
}

int lifecycle_list(const struct site *site, struct buffer *out, struct error *err)
{
    return pool_list(&site->pool, SHELF_LAYERS, out, err) ?: pool_list(&site->pool, SHELF_RECORDS, out, err);
}
