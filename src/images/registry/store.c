#include "images/registry/store.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/units.h"
#include "images/registry/commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define FREE_SPACE_MIN (256 * MIB)
#define WRITE_STEP MIB
/* What other writers may take between a look at the free space and the next. */
#define RIVALS_ALLOWANCE (8 * WRITE_STEP)
#define EVICT_AFTER_S 3600
#define DRAFT_PREFIX ".draft-"

/* A process has one order, and so one store. 0: it has no bound. */
static uint64_t max_stored;

int store_open_folder(const json_t *order, struct error *err)
{
    const char *path = order_text(order, "store");
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    max_stored = order_number(order, "max_stored");
    return fd < 0 ? error_errno(err, "open the store \"%s\"", path) : fd;
}

static char *file_name_of(const struct blob *blob)
{
    return xasprintf("sha256-%s", blob->digest + strlen(DIGEST_PREFIX));
}

bool store_holds_blob(int store_fd, const struct blob *blob)
{
    _auto_free_ char *name = file_name_of(blob);
    _auto_close_ int fd = openat(store_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct blob_hash hash = {0};
    uint8_t bytes[64 * KIB];
    struct error ignored;

    /* Touched first, so that it is not pruned while it is read. */
    if (fd < 0 || futimens(fd, NULL) < 0)
        return false;
    for (ssize_t n; (n = read(fd, bytes, sizeof bytes)) > 0;)
        blob_hash_add(&hash, cursor_of(bytes, (size_t)n));

    struct blob found = blob_hash_finish(&hash);
    return blob_verify(&found, blob, &ignored) == 0;
}

struct sweep {
    uint64_t kept, freed;
};

/* Removes what has not been used after that time. */
static int sweep_store(int store_fd, int64_t used_until_s, struct sweep *ret, struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(store_fd, ".");

    *ret = (struct sweep){0};
    if (!folder)
        return error_errno(err, "list the store");
    for (struct dirent *entry; (entry = folder_next(folder));) {
        struct stat st;

        if (fstatat(store_fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(st.st_mode))
            continue;
        if (st.st_mtime > used_until_s)
            ret->kept += (uint64_t)st.st_size;
        else if (unlinkat(store_fd, entry->d_name, 0) == 0)
            ret->freed += (uint64_t)st.st_size;
        else if (errno != ENOENT)
            return error_errno(err, "remove %s from the store", entry->d_name);
    }
    return 0;
}

/* The store is a cache, so what no build has used lately gives way. */
static int check_quota(int store_fd, uint64_t size, struct error *err)
{
    char most[SIZE_TEXT_SIZE];
    struct sweep sweep;

    if (sweep_store(store_fd, INT64_MIN, &sweep, err) < 0 ||
        (sweep.kept + size > max_stored &&
         sweep_store(store_fd, clock_unix_ms() / 1000 - EVICT_AFTER_S, &sweep, err) < 0))
        return err->code;
    if (sweep.kept + size <= max_stored)
        return 0;
    return error_set(err, -EDQUOT,
                     "the team's uploads and pulled layers of the last hour would take more than its quota "
                     "of %s for storage: try later, or have the operator raise it with \"hutch quota\"",
                     units_format_size(max_stored, most));
}

static int check_room(int store_fd, uint64_t size, struct error *err)
{
    char left[SIZE_TEXT_SIZE], least[SIZE_TEXT_SIZE];
    struct statvfs disk;

    if (max_stored && check_quota(store_fd, size, err) < 0)
        return err->code;
    if (fstatvfs(store_fd, &disk) < 0)
        return error_errno(err, "measure the free space");

    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (available < size + RIVALS_ALLOWANCE + FREE_SPACE_MIN)
        return error_set(err, -ENOSPC,
                         "not enough disk space: %s is free, and %s must stay free; make room, for example "
                         "with `hutch template prune`",
                         units_format_size(available, left), units_format_size(FREE_SPACE_MIN, least));
    return 0;
}

int store_draft_begin(int store_fd, uint64_t expected_size, struct store_draft *ret, struct error *err)
{
    struct store_draft draft = {.store_fd = store_fd, .name = DRAFT_PREFIX};

    if (check_room(store_fd, expected_size, err) < 0)
        return err->code;
    random_hex(draft.name + strlen(DRAFT_PREFIX), sizeof draft.name - strlen(DRAFT_PREFIX));
    draft.fd = openat(store_fd, draft.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (draft.fd < 0)
        return error_errno(err, "create a file in the store");
    *ret = draft;
    return 0;
}

int store_draft_write(struct store_draft *draft, struct cursor bytes, struct error *err)
{
    if (bytes.size > draft->room) {
        draft->room = MAX_OF(bytes.size, WRITE_STEP);
        if (check_room(draft->store_fd, draft->room, err) < 0)
            return err->code;
    }

    int r = fd_write_all(draft->fd, bytes.data, bytes.size);
    if (r < 0)
        return error_system(err, r, "write to the store");
    draft->room -= bytes.size;
    draft->size += bytes.size;
    return 0;
}

int store_draft_keep(struct store_draft *draft, const char *name, struct error *err)
{
    if (renameat(draft->store_fd, draft->name, draft->store_fd, name) < 0)
        return error_errno(err, "put %s into the store", name);
    close_fd(&draft->fd);
    *draft->name = 0;
    return 0;
}

/* Not synced: one that a power loss has damaged fails store_holds_blob(), and is fetched again. */
int store_draft_keep_blob(struct store_draft *draft, const struct blob *blob, struct error *err)
{
    _auto_free_ char *name = file_name_of(blob);

    return store_draft_keep(draft, name, err);
}

void store_draft_drop(struct store_draft *draft)
{
    if (!*draft->name)
        return;
    unlinkat(draft->store_fd, draft->name, 0);
    close_fd(&draft->fd);
    *draft->name = 0;
}

int run_prune(const json_t *order, json_t *result, struct error *err)
{
    _auto_close_ int store_fd = store_open_folder(order, err);
    struct sweep sweep;

    if (store_fd < 0 ||
        sweep_store(store_fd, clock_unix_ms() / 1000 - (int64_t)order_number(order, "unused_s"), &sweep,
                    err) < 0)
        return err->code;
    json_object_set_new(result, "freed", json_integer((json_int_t)sweep.freed));
    return 0;
}
