#include "audit/reserve.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "store/bookmarks.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define RESERVE_VERSION 1
#define RESERVE_SIZE (16 * MIB)
/* No receiver can have this name. */
#define BOOKMARK "(reserve)"

/* Positions count all the bytes that were ever added. */
struct head {
    uint32_t version;
    uint32_t checksum; /* nothing is synced, so a power loss can leave the head without its bytes */
    uint64_t first;    /* the position of the byte that follows the head */
    uint64_t size;
};

static int fd = -1;
static struct head head;
static int64_t stored; /* the position of the first byte that is not in the trail */

static uint32_t add_to_checksum(uint32_t checksum, struct cursor bytes)
{
    return bytes.size > 0 ? (uint32_t)crc32_z(checksum, bytes.data, bytes.size) : checksum;
}

static void start_anew(void)
{
    head = (struct head){.version = RESERVE_VERSION, .first = (uint64_t)stored};
}

static int read_bookmark(void *unused, struct error *err)
{
    return bookmark_read(BOOKMARK, "", &stored, err);
}

/* Returns false if there is nothing left to store. */
static bool read_remains(struct buffer *out)
{
    _auto_buffer_ struct buffer bytes = {0};

    if (head.version != RESERVE_VERSION || head.size > RESERVE_SIZE || head.first > INT64_MAX / 2 ||
        head.first + head.size <= (uint64_t)stored ||
        pread(fd, buffer_reserve(&bytes, head.size), head.size, sizeof head) != (ssize_t)head.size)
        return false;
    buffer_commit(&bytes, head.size);

    struct cursor rest = buffer_cursor(&bytes);
    if (add_to_checksum(0, rest) != head.checksum)
        return false;
    stored = MAX_OF(stored, (int64_t)head.first);
    cursor_skip(&rest, (uint64_t)stored - head.first);
    buffer_add_cursor(out, rest);
    return true;
}

int reserve_open(const char *path, struct buffer *out, struct error *err)
{
    if (trail_transact(false, read_bookmark, NULL, err) < 0)
        return err->code;
    if ((fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
        (fallocate(fd, 0, 0, sizeof head + RESERVE_SIZE) < 0 && errno != EOPNOTSUPP))
        log_warn("cannot reserve room for the audit trail: %s", strerror(errno));

    bool has_head = pread(fd, &head, sizeof head, 0) == sizeof head;
    if (has_head && head.version > RESERVE_VERSION)
        return error_set(err, -EPROTO, "the audit trail's reserve is from a newer hutch: upgrade hutch");
    if (!has_head || !read_remains(out))
        start_anew();
    return 0;
}

size_t reserve_size(void)
{
    return head.first + head.size - (uint64_t)stored;
}

bool reserve_add(struct cursor bytes)
{
    struct head next = head;

    if ((next.size += bytes.size) > RESERVE_SIZE)
        return false;
    next.checksum = add_to_checksum(head.checksum, bytes);
    if (pwrite(fd, bytes.data, bytes.size, (off_t)(sizeof head + head.size)) != (ssize_t)bytes.size ||
        pwrite(fd, &next, sizeof next, 0) != sizeof next)
        return false;
    head = next;
    return true;
}

int reserve_mark_stored(size_t size, struct error *err)
{
    return size > 0 ? bookmark_write(BOOKMARK, "", stored + (int64_t)size, err) : 0;
}

void reserve_drop(size_t size)
{
    if (size == 0)
        return;
    stored += (int64_t)size;
    if (reserve_size() > 0)
        return;
    /* Or a trail that was begun anew would get them too. */
    start_anew();
    if (pwrite(fd, &head, sizeof head, 0) < 0)
        log_warn("cannot empty the audit trail's reserve: %s", strerror(errno));
}
