#include "cli/workspace/contents.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

/* What the server takes in one call. */
#define BATCH_PATHS_MAX 1000
#define BATCH_SIZE_MAX (96 * KIB)
#define LINE_SIZE_MAX 32

struct spool {
    struct spool *next;
    struct cursor mapped;
};

/* The reply has, for each path, the line "MODE SIZE" and that many bytes. */
struct receiver {
    struct http_client *call;
    struct cursor unread;
    int fd;
    uint64_t room; /* left for the spool */
};

void spools_free(struct spool **spools)
{
    while (*spools) {
        struct spool *spool = *spools;

        *spools = spool->next;
        munmap((void *)spool->mapped.data, spool->mapped.size);
        free(spool);
    }
}

static struct version *version_of(struct change *change, enum side side)
{
    return side == SIDE_BEFORE ? &change->before : &change->after;
}

static int receive(struct receiver *self, uint64_t most, struct cursor *ret, struct error *err)
{
    while (self->unread.size == 0) {
        int r = http_read_body(&self->call->reader, &self->unread, err);

        if (r <= 0)
            return r ?: error_set(err, -ECONNRESET, "the server's reply was cut short: try again");
    }
    *ret = cursor_take(&self->unread, most);
    return 0;
}

static int receive_line(struct receiver *self, mode_t *ret_mode, uint64_t *ret_size, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    struct cursor byte = {0}, mode;

    while (line.size < LINE_SIZE_MAX && !cursor_equals(byte, "\n")) {
        if (receive(self, 1, &byte, err) < 0)
            return err->code;
        buffer_add_cursor(&line, byte);
    }

    struct cursor rest = cursor_trim(buffer_cursor(&line));
    *ret_mode = (mode_t)strtoul(buffer_text(&line), NULL, 8) & (S_IFMT | 0777);
    if (!cursor_equals(byte, "\n") || !cursor_until(&rest, cursor_of_string(" "), &mode) ||
        !text_to_u64(rest, ret_size) ||
        (S_ISLNK(*ret_mode) ? *ret_size == 0 || *ret_size >= PATH_MAX : !S_ISREG(*ret_mode) && *ret_size > 0))
        return error_set(err, -EPROTO, "the server's reply does not describe a file");
    if (!S_ISREG(*ret_mode) && !S_ISLNK(*ret_mode) && !S_ISDIR(*ret_mode))
        *ret_mode = 0;
    return 0;
}

static int receive_version(struct receiver *self, struct version *version, struct error *err)
{
    bool was_listed = version->mode != 0;
    uint64_t left = 0;

    if (receive_line(self, &version->mode, &left, err) < 0)
        return err->code;
    /* It must not pass for a deletion that nobody has seen in a diff. */
    if (was_listed && !version->mode)
        return error_set(err, -EAGAIN,
                         "it was listed, but cannot be read: pause the sandbox, or name other paths");
    /* A sparse file costs the sandbox nothing, whatever its size. */
    if (left > self->room)
        return error_set(err, -EFBIG, "the changes would fill this disk: name the paths that you want");
    self->room -= left;
    version->bytes.size = left;
    for (struct cursor piece; left > 0; left -= piece.size) {
        if (receive(self, left, &piece, err) < 0)
            return err->code;
        if (S_ISLNK(version->mode) && memchr(piece.data, 0, piece.size))
            return error_set(err, -EPROTO, "the server's reply does not describe a symlink");

        int r = fd_write_all(self->fd, piece.data, piece.size);
        if (r < 0)
            return error_system(err, r, "keep its bytes");
    }
    return 0;
}

/* Takes the next batch of chosen changes from *next on. */
static json_t *next_batch(const struct changes *changes, size_t *next)
{
    json_t *paths = json_array();
    _auto_buffer_ struct buffer text = {0};

    for (; *next < changes->count && json_array_size(paths) < BATCH_PATHS_MAX; ++*next) {
        if (!changes->items[*next].is_chosen)
            continue;

        _auto_free_ char *whole = xasprintf(WORKSPACE_PATH "/%s", changes->items[*next].path);
        _auto_json_ json_t *path = json_text(whole);
        json_write(&text, path);
        if (text.size > BATCH_SIZE_MAX && json_array_size(paths) > 0)
            break;
        json_array_append(paths, path);
    }
    return paths;
}

static int fetch_batch(struct changes *changes, enum side side, size_t *next, struct receiver *receiver,
                       struct error *err)
{
    _auto_free_ char *target = xasprintf("/hutch/v1/sandboxes/%s/diff/files", changes->sandbox->id);
    _auto_call_ struct http_client *call = NULL;
    size_t first = *next;
    _auto_json_ json_t *paths = next_batch(changes, next);

    if (json_array_size(paths) == 0)
        return 0;
    if (endpoint_ask(changes->sandbox->server, "POST", target,
                     json_pack("{sO ss* sb}", "paths", paths, "snapshot", changes->baseline, "before",
                               side == SIDE_BEFORE),
                     &call, err) < 0) {
        error_prepend(err, "cannot fetch the changed files");
        return err->code;
    }
    receiver->call = call;
    receiver->unread = (struct cursor){0};
    for (struct change *change = changes->items + first; change < changes->items + *next; change++)
        if (change->is_chosen && receive_version(receiver, version_of(change, side), err) < 0) {
            error_prepend(err, "cannot fetch %.200s", change->path);
            return err->code;
        }
    return 0;
}

static int map_spool(struct changes *changes, enum side side, int fd, struct error *err)
{
    off_t size = lseek(fd, 0, SEEK_CUR);
    const void *data = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, fd, 0) : "";
    struct cursor rest = cursor_of(data, (size_t)size);

    if (size < 0 || data == MAP_FAILED)
        return error_errno(err, "read the fetched files");
    if (size > 0) {
        struct spool *spool = xmalloc(sizeof *spool);

        *spool = (struct spool){changes->spools, rest};
        changes->spools = spool;
    }
    for (size_t i = 0; i < changes->count; i++) {
        struct version *version = version_of(&changes->items[i], side);

        if (changes->items[i].is_chosen)
            version->bytes = cursor_take(&rest, version->bytes.size);
    }
    return 0;
}

int contents_fetch(struct changes *changes, enum side side, struct error *err)
{
    const char *folder = workspaces_folder(err);
    struct statvfs disk;

    if (!folder)
        return err->code;

    _auto_free_ char *path = xasprintf("%s/spool-XXXXXX", folder);
    _auto_close_ int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0 || fstatvfs(fd, &disk) < 0)
        return error_errno(err, "make a file in %s", folder);

    /* They are written once more, and something should be left. */
    struct receiver receiver = {.fd = fd, .room = (uint64_t)disk.f_bavail * disk.f_frsize / 3};
    for (size_t next = 0; next < changes->count;)
        if (fetch_batch(changes, side, &next, &receiver, err) < 0)
            return err->code;
    return map_spool(changes, side, fd, err);
}
