#include "warden/shares/share.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define RECORD_VERSION 1
#define OFFER_LIFE_S 300
#define OFFERS_OF_ONE_CALLER_MAX 64

static bool has_expired(const struct stat *offer)
{
    return llabs(time(NULL) - offer->st_mtime) > OFFER_LIFE_S;
}

size_t share_expire_offers(const struct pool *pool, uid_t caller)
{
    _auto_(folder_close) DIR *offers = folder_open(pool->shelves[SHELF_OFFERS], ".");
    size_t count = 0;
    struct stat st;

    for (struct dirent *entry; offers && (entry = folder_next(offers));) {
        if (fstatat(dirfd(offers), entry->d_name, &st, 0) < 0)
            continue;
        if (has_expired(&st))
            unlinkat(dirfd(offers), entry->d_name, 0);
        else
            count += st.st_uid == caller;
    }
    return count;
}

int share_store_offer(const struct pool *pool, struct share *share, char ret_id[SANDBOX_ID_SIZE],
                      struct error *err)
{
    int offers = pool->shelves[SHELF_OFFERS];

    if (share_expire_offers(pool, share->facts.caller) >= OFFERS_OF_ONE_CALLER_MAX)
        return error_set(err, -EUSERS,
                         "you have shared %d folders that no sandbox has taken: try again in %d minutes",
                         OFFERS_OF_ONE_CALLER_MAX, OFFER_LIFE_S / 60);
    share->version = RECORD_VERSION;
    share->facts.offered_at_ms = clock_unix_ms();
    random_name(ret_id, SANDBOX_ID_SIZE);

    int r = file_create(offers, ret_id, cursor_of(share, sizeof *share), 0400);
    if (r < 0)
        return error_system(err, r, "store the share");
    /* The owner is only for the count: nobody but root can reach the pool. */
    return fchownat(offers, ret_id, share->facts.caller, 0, 0) < 0 ? error_errno(err, "store the share") : 0;
}

int share_claim(const struct pool *pool, const char *id, struct share *ret, struct error *err)
{
    int offers = pool->shelves[SHELF_OFFERS];
    struct stat st;

    if (fstatat(offers, id, &st, 0) < 0 || has_expired(&st) ||
        renameat2(offers, id, pool->shelves[SHELF_SHARES], id, RENAME_NOREPLACE) < 0)
        return error_set(err, -ERANGE,
                         SHARES_KEY " names a share that is unknown, used or over %d minutes old: share the "
                                    "folder again, from the server's machine",
                         OFFER_LIFE_S / 60);
    return share_read(pool, id, ret, err);
}

int share_read(const struct pool *pool, const char *id, struct share *ret, struct error *err)
{
    _auto_buffer_ struct buffer stored = {0};
    int r = file_read(pool->shelves[SHELF_SHARES], id, MIB, &stored);
    struct cursor bytes = buffer_cursor(&stored);

    if (r < 0)
        return error_system(err, r, "read the record of share %s", id);
    if (!cursor_copy(&bytes, ret, sizeof *ret) || ret->version != RECORD_VERSION)
        return error_set(err, -EPROTO, "share %s is damaged, or from a newer hutch: upgrade hutch", id);
    return 0;
}

int share_sync(const struct pool *pool, const char *id, struct error *err)
{
    _auto_close_ int fd = openat(pool->shelves[SHELF_SHARES], id, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fdatasync(fd) < 0 ? error_errno(err, "write the record of share %s to disk", id) : 0;
}

int share_delete(const struct pool *pool, const char *id, struct error *err)
{
    return unlinkat(pool->shelves[SHELF_SHARES], id, 0) < 0 && errno != ENOENT
               ? error_errno(err, "delete share %s", id)
               : 0;
}

bool share_caller_is_in(const struct share *share, gid_t group)
{
    for (size_t i = 0; i < share->group_count; i++)
        if (share->groups[i] == group)
            return true;
    return false;
}
