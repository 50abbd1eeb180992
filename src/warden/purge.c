#include "warden/purge.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/loop_device.h"
#include "warden/program.h"
#include "warden/purge_cgroups.h"
#include "warden/shares/door.h"
#include "wire/share.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define DETACH_MS 60000

/* The operator may keep other things in the folder, so only these go, each with its unfinished NAME.new. The
 * last three mark a state folder, and so let a purge that was cut short be repeated. */
static const char *const own_names[] = {
    "api-key",    "ca-private.pem", "egress-key",      "egress-ca-private.pem",
    "api",        STATE_CA_FILE,    STATE_CLIENT_FILE, "isolation",
    "pool.img",   "templates",      "cache",           "tiers",
    "server.log", "pool",           STATE_PID_FILE,    "format",
};

static bool has_entry(int folder_fd, const char *name, mode_t type)
{
    struct stat st;

    return fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && (st.st_mode & S_IFMT) == type;
}

/* Before state_folder_open(), which would make one of any folder. */
static int check_marks(const char *path, struct error *err)
{
    _auto_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t format;

    if (fd < 0)
        return error_errno(err, "open the state folder %s", path);
    if (!has_entry(fd, "format", S_IFREG) || file_read_u64(fd, "format", &format) < 0 ||
        !has_entry(fd, "pool", S_IFDIR) ||
        !(has_entry(fd, STATE_PID_FILE, S_IFREG) || has_entry(fd, "pool.img", S_IFREG)))
        return error_set(err, -EINVAL, "no server has ever run from %s: name a state folder with --state-dir",
                         path);
    return 0;
}

static bool is_own(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(own_names); i++) {
        const char *rest = text_after(name, own_names[i]);

        if (rest && (!*rest || text_equal(rest, ".new")))
            return true;
    }
    return false;
}

static void add_if_present(struct purge *purge, const char *name, const char *suffix)
{
    _auto_free_ char *whole = xasprintf("%s%s", name, suffix);

    if (faccessat(purge->state.fd, whole, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        json_array_append_new(purge->names, json_text(whole));
}

static int sort_entries(struct purge *purge, struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(purge->state.fd, ".");

    if (!folder)
        return error_errno(err, "list %s", purge->state.path);
    for (struct dirent *entry; (entry = folder_next(folder));)
        if (!is_own(entry->d_name))
            json_array_append_new(purge->strangers, json_text(entry->d_name));
    for (size_t i = 0; i < ARRAY_SIZE(own_names); i++) {
        add_if_present(purge, own_names[i], ".new");
        add_if_present(purge, own_names[i], "");
    }
    return 0;
}

static char *path_of(const struct purge *purge, const json_t *name)
{
    const char *folder = purge->state.path;

    return xasprintf("%s/%s", text_equal(folder, "/") ? "" : folder, json_string_value(name));
}

/* A server mounts only in namespaces that end with its sandboxes. So this one shows somebody else's files. */
static int refuse_if_inside(const struct purge *purge, const char *mount_point, struct error *err)
{
    json_t *name;
    size_t i;

    json_array_foreach (purge->names, i, name) {
        _auto_free_ char *path = path_of(purge, name);

        if (path_is_within(mount_point, path))
            return error_set(err, -EBUSY, "%s is a mount that hutch did not make: unmount it first",
                             mount_point);
    }
    return 0;
}

static int survey_mounts(struct purge *purge, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    int r = 0;

    if (!table)
        return error_errno(err, "list the mounts in /proc");
    for (const struct mntent *mount; r == 0 && (mount = getmntent(table));) {
        if (text_equal(mount->mnt_type, "cgroup") || text_equal(mount->mnt_type, "cgroup2"))
            purge_find_cgroups(purge, mount->mnt_dir);
        r = refuse_if_inside(purge, mount->mnt_dir, err);
    }
    endmntent(table);
    return r;
}

int purge_survey(const char *path, struct purge *ret, struct error *err)
{
    *ret = (struct purge){.state = {.fd = -1, .lock_fd = -1}};
    ret->homes = json_array();
    ret->sandboxes = json_object();
    ret->names = json_array();
    ret->strangers = json_array();

    if (geteuid() != 0)
        return error_set(err, -EPERM, "purge needs root: use sudo");

    int r = check_marks(path, err) ?: state_folder_open(path, &ret->state, err);
    if (r < 0)
        return r;
    /* The lock keeps servers away. Our pid would pass for one. */
    state_folder_withdraw(&ret->state);
    return sort_entries(ret, err) ?: survey_mounts(ret, err);
}

/* The kernel unmounts the pool some time after its last sandbox has ended. */
static int detach_pool(const struct state_folder *state, struct error *err)
{
    _auto_close_ int image = openat(state->fd, "pool.img", O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int64_t give_up_ms = clock_monotonic_ms() + DETACH_MS;
    char device[LOOP_PATH_SIZE];

    if (image < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open %s/pool.img", state->path);
    for (;; usleep(50000)) {
        _auto_close_ int loop = loop_device_find(image, device, err);

        if (loop < 0)
            return loop == -ENOENT ? 0 : loop;
        if (clock_monotonic_ms() > give_up_ms)
            return error_set(err, -EBUSY, "%s/pool.img is still in use as %s: unmount that, and purge again",
                             state->path, device);
        /* For one that was attached by hand. It takes effect with the last user. */
        ioctl(loop, LOOP_CLR_FD);
    }
}

/* A killed server leaves its own. */
static void remove_doors(const struct state_folder *state)
{
    _auto_(folder_close) DIR *doors = folder_open(AT_FDCWD, SHARE_DOORS);
    _auto_free_ char *prefix = xasprintf("%s-", state->instance);

    for (struct dirent *entry; doors && (entry = folder_next(doors));)
        if (text_after(entry->d_name, prefix))
            door_remove(entry->d_name);
}

static int remove_files(const struct purge *purge, struct error *err)
{
    json_t *name;
    size_t i;

    json_array_foreach (purge->names, i, name) {
        _auto_free_ char *path = path_of(purge, name);

        if (program_run((const char *[]){"rm", "-rf", "--one-file-system", "--", path, NULL}, err) < 0) {
            error_prepend(err, "cannot remove %s", path);
            return err->code;
        }
    }
    /* It stays if it holds something else, or is a disk's mount point. */
    if (rmdir(purge->state.path) < 0 && errno != ENOTEMPTY && errno != EBUSY)
        return error_errno(err, "remove %s", purge->state.path);
    return 0;
}

/* An answer may be long in coming. Meanwhile another folder may take the path, or a mount appear. */
static int survey_again(struct purge *purge, struct error *err)
{
    struct stat locked, named;

    if (fstat(purge->state.fd, &locked) < 0 || lstat(purge->state.path, &named) < 0 ||
        locked.st_dev != named.st_dev || locked.st_ino != named.st_ino)
        return error_set(err, -ESTALE, "%s was moved meanwhile: purge again", purge->state.path);
    json_array_clear(purge->homes);
    return survey_mounts(purge, err);
}

int purge_run(struct purge *purge, struct error *err)
{
    int r = survey_again(purge, err) ?: purge_cgroups(purge, err) ?: detach_pool(&purge->state, err);

    if (r < 0)
        return r;
    remove_doors(&purge->state);
    return remove_files(purge, err);
}

void purge_free(struct purge *purge)
{
    close_fd(&purge->state.fd);
    close_fd(&purge->state.lock_fd);
    json_decref(take_pointer(&purge->homes));
    json_decref(take_pointer(&purge->sandboxes));
    json_decref(take_pointer(&purge->names));
    json_decref(take_pointer(&purge->strangers));
}
