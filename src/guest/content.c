/* Reading and writing the bytes of a file. */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/as_user.h"
#include "guest/entry.h"
#include "guest/metadata.h"
#include "guest/operations.h"

#include <fcntl.h>
#include <sys/stat.h>

struct content_call {
    struct call call;
    int fd;
    char *path;
    uint64_t left;
    uint64_t done;
    bool splices;
    int pipe_fds[2];
};

/* A pipe or device could block the agent, or never end. */
static int open_regular(struct content_call *self, const struct file_target *target, int flags,
                        struct error *err)
{
    struct stat st;

    self->path = xstrdup(buffer_text(&target->path));
    self->fd = as_root_or(&target->user, open(self->path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0644));
    if (self->fd < 0 && !(flags & O_CREAT) && (errno == ENOENT || errno == ENOTDIR))
        return error_set(err, -ENOENT, "path '%s' does not exist", self->path);
    if (self->fd < 0 && errno != EISDIR && errno != ENXIO)
        return error_errno(err, "open '%s'", self->path);
    if ((self->fd < 0 ? stat(self->path, &st) : fstat(self->fd, &st)) < 0)
        return error_errno(err, "look at '%s'", self->path);
    if (S_ISDIR(st.st_mode))
        return error_set(err, -EISDIR, "path '%s' is a directory", self->path);
    if (self->fd < 0 || !S_ISREG(st.st_mode))
        return error_set(err, -EINVAL, "path '%s' is not a regular file", self->path);
    return 0;
}

static int read_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    struct content_call *self = (struct content_call *)call;
    int r;

    self->fd = -1;
    if ((r = file_target_decode(payload, &target, err)) < 0 ||
        (r = open_regular(self, &target, O_RDONLY, err)) < 0)
        return r;
    if (target.request.offset > 0 && lseek(self->fd, (off_t)target.request.offset, SEEK_SET) < 0)
        return error_errno(err, "seek in '%s'", self->path);
    self->left = target.request.length;
    r = entry_send(call, self->path, err);
    return r < 0 ? r : CALL_CONTINUES;
}

/* Only a file that has proved large is worth a pipe. */
static ssize_t send_piece(struct content_call *self)
{
    if (self->done == CALL_PIECE_SIZE && !self->splices && pipe2(self->pipe_fds, O_CLOEXEC) == 0) {
        fcntl(self->pipe_fds[0], F_SETPIPE_SZ, (int)(2 * CALL_PIECE_SIZE));
        self->splices = true;
    }

    ssize_t n = self->splices ? call_splice_from(&self->call, self->fd, self->left, self->pipe_fds) : -EINVAL;
    return n == -EINVAL ? call_send_from(&self->call, self->fd, self->left) : n;
}

static int read_step(struct call *call, struct error *err)
{
    struct content_call *self = (struct content_call *)call;

    while (call_can_send(call, CALL_PIECE_SIZE)) {
        ssize_t n = self->left > 0 ? send_piece(self) : 0;

        if (n <= 0)
            return n < 0 ? error_system(err, (int)n, "read '%s'", self->path) : CALL_DONE;
        self->left -= (uint64_t)n;
        self->done += (uint64_t)n;
    }
    return CALL_CONTINUES;
}

static int write_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    struct content_call *self = (struct content_call *)call;
    int r;

    self->fd = -1;
    if ((r = file_target_decode(payload, &target, err)) < 0 ||
        (r = make_parents(buffer_text(&target.path), &target.user, err)) < 0 ||
        (r = open_regular(self, &target, O_WRONLY | O_CREAT | O_TRUNC, err)) < 0)
        return r;
    if (fchown(self->fd, target.user.uid, target.user.gid) < 0)
        return error_errno(err, "give '%s' to %s", self->path, target.user.name);
    return metadata_replace(self->fd, self->path, target.request.metadata, err);
}

static int write_receive(struct call *call, struct cursor payload, struct error *err)
{
    struct content_call *self = (struct content_call *)call;
    int r = fd_write_all(self->fd, payload.data, payload.size);

    call_consume(call, frame_cost(payload.size));
    return r < 0 ? error_system(err, r, "write '%s'", self->path) : CALL_CONTINUES;
}

static int write_step(struct call *call, struct error *err)
{
    struct content_call *self = (struct content_call *)call;

    if (!call->host_finished)
        return CALL_CONTINUES;
    if (close(take_fd(&self->fd)) < 0)
        return error_errno(err, "write '%s'", self->path);
    return entry_send(call, self->path, err);
}

static void content_release(struct call *call)
{
    struct content_call *self = (struct content_call *)call;

    close_fd(&self->fd);
    if (self->splices) {
        close(self->pipe_fds[0]);
        close(self->pipe_fds[1]);
    }
    free(self->path);
}

const struct operation read_operation = {.state_size = sizeof(struct content_call),
                                         .open = read_open,
                                         .step = read_step,
                                         .release = content_release};
const struct operation write_operation = {
    .state_size = sizeof(struct content_call),
    .open = write_open,
    .receive = write_receive,
    .step = write_step,
    .release = content_release,
};
