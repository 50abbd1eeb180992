#include "warden/tiers/container/memory.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/identity.h"
#include "warden/tiers/common/images.h"
#include "warden/tiers/common/network.h"
#include "warden/tiers/common/overlay.h"
#include "warden/tiers/common/pipes.h"
#include "warden/tiers/container/criu.h"
#include "warden/tiers/container/in_place.h"
#include "warden/tiers/container/system_mounts.h"
#include "warden/tiers/container/vfork.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define NEW_ROOT CRIU_SCRATCH "/root"
#define NEW_USER_MAP CRIU_SCRATCH "/userns"
#define PID_FILE CRIU_SCRATCH "/pid"
/* CRIU itself works inside the container's cgroup, so that the memory is counted there. */
#define ROOM_FOR_CRIU (64 * MIB)
#define PROCESSES_OF_CRIU 16

static const char *const watched_places[] = {"/home", "/tmp", "/root", "/."};

struct revival {
    const struct launch *launch;
    const char *folder;
    struct details saved;
    uid_t first_uid;
    struct rootfs rootfs;
    struct channel_pipes pipes;
    struct cgroup_entrance cgroup;
};

static void declare_external(const char *path, const char *key, const char *source, void *run)
{
    criu_add(run, "--ext-mount-map=%s:%s", path, key);
}

static void supply_external(const char *path, const char *key, const char *source, void *run)
{
    criu_add(run, "--ext-mount-map=%s:%s", key, source);
}

static void each_external(const struct launch *launch, external_visitor *visit, struct criu_run *run)
{
    system_mounts_each_external(visit, run);
    for (size_t i = 0; i < launch->attachment_count; i++) {
        _auto_free_ char *key = xasprintf("attached%zu", i), *source = xasprintf(CRIU_SCRATCH "/%s", key);

        visit(launch->attachments[i].path, key, source, run);
    }
}

int container_save(const struct site *site, const struct record *record, const struct launch *launch,
                   const char *folder, struct error *err)
{
    const struct details details = details_decode(record->details);
    _auto_close_ int lock = record_lock(site, record->id);
    _auto_(criu_run_free) struct criu_run run = {.action = "dump",
                                                 .uid = details.first_uid,
                                                 .frozen = record_cgroup(site, record),
                                                 .kept_fds = {lock, -1}};
    _auto_free_ char *freezer = cgroup_freezer_path(record_cgroup(site, record));

    /* CRIU would bring its processes back without their Landlock rules. */
    if (launch_writes_in_place(launch))
        return error_set(err, -ENOTRECOVERABLE, "a folder is shared with it in place: set memory to false");
    if (lock < 0)
        return error_system(err, lock, "lock the record of %s", record->id);
    if (freeze_between_vforks(record_cgroup(site, record), err) < 0)
        return err->code;
    criu_add(&run, "--tree=%d", details.pid);
    criu_add(&run, "--images-dir=%s", folder);
    criu_add(&run, "--freeze-cgroup=%s", freezer);
    criu_add(&run, "--leave-running");
    criu_add(&run, "--skip-in-flight");
    criu_add(&run, "--ghost-limit=%" PRIu64, MIN_OF(launch->limits->disk, (uint64_t)INT32_MAX));
    /* An overlay cannot open a file by its handle, so CRIU has to search for what inotify watches. */
    for (size_t i = 0; i < ARRAY_SIZE(watched_places); i++)
        criu_add(&run, "--irmap-scan-path=%s", watched_places[i]);
    each_external(launch, declare_external, &run);
    return criu_run(&run, err) ?: images_finish(folder, details_encode(&details), err);
}

static void add_varint(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_u8(out, (uint8_t)(value | 0x80));
    buffer_add_u8(out, (uint8_t)value);
}

/* CRIU's userns image: two magic numbers, and a protobuf message with one extent of uids and one of gids. */
static void write_user_map(uid_t first_uid, struct buffer *out)
{
    const uint32_t fields[] = {0, first_uid, UID_RANGE_SIZE};
    _auto_buffer_ struct buffer extent = {0}, message = {0};

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        add_varint(&extent, (i + 1) << 3);
        add_varint(&extent, fields[i]);
    }
    for (unsigned map = 1; map <= 2; map++) {
        add_varint(&message, map << 3 | 2);
        add_varint(&message, extent.size);
        buffer_add_cursor(&message, buffer_cursor(&extent));
    }
    buffer_add_u32(out, 0x54564319);
    buffer_add_u32(out, 0x55474906);
    buffer_add_blob(out, buffer_cursor(&message));
}

/* The images are shared by all copies, so this one's range is mounted over the saved one. */
static int cover_user_map(const struct revival *revival, struct error *err)
{
    _auto_(folder_close) DIR *images = folder_open(AT_FDCWD, revival->folder);
    _auto_buffer_ struct buffer image = {0};

    write_user_map(revival->first_uid, &image);
    for (struct dirent *entry; images && (entry = folder_next(images));) {
        if (!text_after(entry->d_name, "userns-"))
            continue;

        _auto_free_ char *path = xasprintf("%s/%s", revival->folder, entry->d_name);
        if (file_create(AT_FDCWD, NEW_USER_MAP, buffer_cursor(&image), 0444) < 0 ||
            mount(NEW_USER_MAP, path, NULL, MS_BIND, NULL) < 0)
            return error_errno(err, "give the copy its uids");
        return 0;
    }
    return error_set(err, -ENOTRECOVERABLE, "the saved memory has no user namespace");
}

static int place(int tree, const char *path)
{
    return mkdir(path, 0755) < 0 ? -1 : move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
}

static int set_up_mounts(void *argument, struct error *err)
{
    const struct revival *revival = argument;

    if (place(revival->rootfs.root_fd, NEW_ROOT) < 0)
        return error_errno(err, "mount the copy's root");
    for (size_t i = 0; i < revival->launch->attachment_count; i++) {
        _auto_free_ char *path = xasprintf(CRIU_SCRATCH "/attached%zu", i);

        if (place(revival->rootfs.attached_fds[i], path) < 0)
            return error_errno(err, "mount the copy's volumes");
    }
    return system_mounts_stand_in(revival->saved.boot_id, revival->saved.agent, err)
               ?: cover_user_map(revival, err);
}

static int run_restore(struct revival *revival, pid_t *ret_pid, struct error *err)
{
    _auto_(criu_run_free) struct criu_run run = {
        .action = "restore",
        .uid = revival->first_uid,
        .kept_fds =
            {[CHANNEL_READ_END] = revival->pipes.to_host, [CHANNEL_WRITE_END] = revival->pipes.from_host, -1},
        .cgroup = &revival->cgroup,
        .set_up = set_up_mounts,
        .argument = revival,
        .on_namespaces = network_configure_for};
    uint64_t pid;

    criu_add(&run, "--images-dir=%s", revival->folder);
    criu_add(&run, "--root=" NEW_ROOT);
    criu_add(&run, "--restore-detached");
    criu_add(&run, "--pidfile=" PID_FILE);
    for (int i = 0; i < CHANNEL_ENDS; i++)
        criu_add(&run, "--inherit-fd=fd[%d]:pipe:[%" PRIu64 "]", CRIU_FIRST_FD + i, revival->saved.pipes[i]);
    each_external(revival->launch, supply_external, &run);
    if (criu_run(&run, err) < 0)
        return err->code;
    if (file_read_u64(AT_FDCWD, PID_FILE, &pid) < 0)
        return error_set(err, -EIO, "CRIU did not say which process it has restored");
    *ret_pid = (pid_t)pid;
    return 0;
}

static void revival_free(struct revival *revival)
{
    rootfs_close(&revival->rootfs);
    channel_pipes_close(&revival->pipes);
    cgroup_entrance_close(&revival->cgroup);
}

static int prepare_revival(const struct site *site, struct revival *revival, struct error *err)
{
    const struct launch *launch = revival->launch;
    struct limits roomier = *launch->limits;

    _auto_close_ int user_namespace = user_namespace_for_range(revival->first_uid, err);
    if (user_namespace < 0)
        return user_namespace;

    act_as(revival->first_uid);
    int r = channel_pipes_make(&revival->pipes, err);
    act_as(0);
    roomier.memory += ROOM_FOR_CRIU;
    roomier.pids += PROCESSES_OF_CRIU;
    /* The record comes first, so that whoever cleans up after a crash finds the cgroup. */
    return r ?: details_record(site, launch, (struct details){0}, err)
               ?: cgroup_create(&site->cgroups, launch->id, &roomier, &revival->cgroup, err)
               ?: rootfs_make(site, launch, NULL, user_namespace, revival->first_uid, &revival->rootfs, err);
}

int container_restore(const struct site *site, const struct launch *launch, const char *folder,
                      int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_(revival_free) struct revival revival = {.launch = launch,
                                                   .folder = folder,
                                                   .rootfs = ROOTFS_NONE,
                                                   .pipes = CHANNEL_PIPES_NONE,
                                                   .cgroup.clone_into_fd = -1};
    _auto_json_ json_t *saved = NULL;
    int r;

    if (launch_writes_in_place(launch))
        return error_set(err, -ENOTRECOVERABLE, "a folder is shared with it in place");
    if ((r = images_read_details(folder, &saved, err)) < 0)
        return r;
    /* A jail writes its own images, so CRIU must never read those. Only a container's details name uids. */
    if (details_decode(saved).first_uid == 0)
        return error_set(err, -ENOTRECOVERABLE, "the memory was saved in another tier");
    if ((r = uid_range_claim(&site->uid_ranges, &revival.first_uid, err)) < 0)
        return r;

    struct details details = revival.saved = details_decode(saved);
    details.pid = 0;
    r = prepare_revival(site, &revival, err) ?: run_restore(&revival, &details.pid, err);
    if (r < 0)
        cgroup_kill_all((struct cgroup){site->cgroups.host_root_fd, &site->cgroups.home, launch->id});
    uid_range_pass(&site->uid_ranges, revival.first_uid, details.pid);

    details.first_uid = revival.first_uid;
    memcpy(details.pipes, revival.pipes.inodes, sizeof details.pipes);
    if (r < 0 || (r = cgroup_lower_limits(&site->cgroups, launch->id, launch->limits, err)) < 0 ||
        (r = details_record(site, launch, details, err)) < 0)
        return r;
    for (int i = 0; i < CHANNEL_ENDS; i++)
        ret_channel[i] = take_fd(&revival.pipes.host[i]);
    return 0;
}
