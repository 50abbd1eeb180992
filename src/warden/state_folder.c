#include "warden/state_folder.h"

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define STATE_FORMAT 1
#define LOCK_TRIES 100

/* The children of a killed server hold the lock for a moment longer. */
static int take_lock(struct state_folder *state, struct error *err)
{
    state->lock_fd = openat(state->fd, STATE_PID_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (state->lock_fd < 0)
        return error_errno(err, "open %s/%s", state->path, STATE_PID_FILE);

    for (int try = 0; fcntl(state->lock_fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0; try++) {
        uint64_t pid = 0;

        if (errno != EAGAIN)
            return error_errno(err, "lock %s/%s", state->path, STATE_PID_FILE);
        if (try == LOCK_TRIES) {
            file_read_u64(state->fd, STATE_PID_FILE, &pid);
            return error_set(err, -EBUSY,
                             "a server (pid %" PRIu64
                             ") is already running from %s: stop it, or choose another --state-dir",
                             pid, state->path);
        }
        usleep(20000);
    }
    state_folder_withdraw(state);
    if (dprintf(state->lock_fd, "%d\n", getpid()) < 0)
        log_warn("cannot write %s/%s: %s", state->path, STATE_PID_FILE, strerror(errno));
    return 0;
}

static int check_format(const struct state_folder *state, struct error *err)
{
    char text[16];
    uint64_t format;
    int r = file_read_u64(state->fd, "format", &format);

    if (r == 0 && format > STATE_FORMAT)
        return error_set(err, -EPROTO, "%s has format %" PRIu64 ", from a newer hutch: upgrade hutch",
                         state->path, format);
    if (r == -ENOENT) {
        snprintf(text, sizeof text, "%d\n", STATE_FORMAT);
        r = file_replace(state->fd, "format", cursor_of_string(text), 0644);
    }
    return r < 0 ? error_system(err, r, "use %s/format", state->path) : 0;
}

/* Root runs and mounts what is in here, so nobody else may be able to change it. */
static int check_owner(struct state_folder *state, struct error *err)
{
    struct stat st;

    if (fstat(state->fd, &st) < 0)
        return error_errno(err, "look at %s", state->path);
    if (st.st_uid != 0 || (st.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, -EPERM,
                         "others than root can write to the state folder %s: run \"chown root\" and \"chmod "
                         "go-w\" on it, or name a new folder",
                         state->path);
    snprintf(state->instance, sizeof state->instance, "%jx-%jx", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return 0;
}

int state_folder_open(const char *path, struct state_folder *ret, struct error *err)
{
    static const char *const folders[] = {"api", "templates", "pool"};
    int r = folder_make(path, 0755);

    if (r < 0)
        return error_system(err, r, "make the state folder %s", path);
    if (!realpath(path, ret->path) || (ret->fd = open(ret->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the state folder %s", path);
    if ((r = check_owner(ret, err)) < 0 || (r = take_lock(ret, err)) < 0 || (r = check_format(ret, err)) < 0)
        return r;

    /* Templates hold setuid programs, so the mode is set anew in case a copy lost it. */
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if ((mkdirat(ret->fd, folders[i], 0700) < 0 && errno != EEXIST) ||
            fchmodat(ret->fd, folders[i], 0700, 0) < 0)
            return error_errno(err, "make %s/%s", ret->path, folders[i]);
    return 0;
}

/* Both files keep their room for the next start, which may find the disk full. */
void state_folder_withdraw(const struct state_folder *state)
{
    if (renameat(state->fd, STATE_CLIENT_FILE, state->fd, STATE_CLIENT_FILE ".new") < 0)
        unlinkat(state->fd, STATE_CLIENT_FILE, 0);
    /* The lock, not the number, says whether a server runs. */
    if (ftruncate(state->lock_fd, 0) == 0)
        fallocate(state->lock_fd, FALLOC_FL_KEEP_SIZE, 0, 1);
}

int state_file_refresh(int folder_fd, const char *name, struct cursor content, mode_t mode)
{
    _auto_buffer_ struct buffer old = {0};

    if (file_read(folder_fd, name, content.size, &old) == 0 && old.size == content.size &&
        memcmp(old.data, content.data, old.size) == 0)
        return fchmodat(folder_fd, name, mode, 0) < 0 ? -errno : 0;
    return file_replace(folder_fd, name, content, mode);
}

static int read_or_make_key(const struct state_folder *state, struct buffer *text, struct error *err)
{
    int r = file_read(state->fd, "api-key", KIB, text);

    if (r == -ENOENT) {
        char digits[41];

        random_hex(digits, sizeof digits);
        buffer_printf(text, "e2b_%s\n", digits);
        r = file_replace(state->fd, "api-key", buffer_cursor(text), 0600);
    }
    return r < 0 ? error_system(err, r, "use %s/api-key", state->path) : 0;
}

int state_folder_load_api_key(const struct state_folder *state, const struct cluster_config *cluster,
                              char ret[API_KEY_SIZE], struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    if ((*cluster->node ? cluster_read_credential(cluster, "api-key", &text, err)
                        : read_or_make_key(state, &text, err)) < 0)
        return err->code;

    struct cursor key = buffer_cursor(&text);
    cursor_accept(&key, "\xEF\xBB\xBF");
    key = cursor_trim(key);
    ret[API_KEY_SIZE - 1] = '\0';
    if (!cursor_copy(&key, ret, API_KEY_SIZE - 1) || key.size > 0 || !text_after(ret, "e2b_") ||
        strspn(ret + 4, "0123456789abcdef") != 40)
        return error_set(err, -EINVAL, "%s/api-key must hold \"e2b_\" and 40 hex digits%s",
                         *cluster->node ? cluster->credentials : state->path,
                         *cluster->node ? "" : ": delete it to get a new key");
    return 0;
}

/* api owns the folder, so a name in it that is also a name elsewhere must not gain an owner from us. */
int state_folder_lend_to_api(const struct state_folder *state, uid_t uid, struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(state->fd, "api");

    if (!folder || fchown(dirfd(folder), uid, uid) < 0 || fchmod(dirfd(folder), 0700) < 0)
        return error_errno(err, "give %s/api to uid %u", state->path, uid);
    for (struct dirent *entry; (entry = folder_next(folder));) {
        _auto_close_ int file = openat(dirfd(folder), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat st;

        if (file < 0 || fstat(file, &st) < 0)
            return error_errno(err, "look at %s/api/%s", state->path, entry->d_name);
        if (!S_ISREG(st.st_mode) || st.st_nlink > 1)
            return error_set(err, -EPERM,
                             "%s/api/%s is a link or a folder: replace it with a plain copy, or remove it",
                             state->path, entry->d_name);
        if (fchownat(file, "", uid, uid, AT_EMPTY_PATH) < 0)
            return error_errno(err, "give %s/api/%s to uid %u", state->path, entry->d_name, uid);
    }

    int fd = openat(state->fd, "api", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open %s/api", state->path) : fd;
}
