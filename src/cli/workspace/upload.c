#include "cli/workspace/upload.h"

#include "base/memory.h"
#include "base/socket.h"
#include "base/thread.h"
#include "cli/cli.h"
#include "cli/client/input.h"
#include "cli/client/remote_files.h"
#include "cli/client/signals.h"
#include "cli/workspace/gitignore.h"
#include "tree/read.h"
#include "tree/stream.h"

#include <fcntl.h>

#define PIECE_SIZE (256 * KIB)

/* A thread reads the folder, so that a slow disk does not keep the sandbox's deadline from being renewed. */
struct packer {
    struct entry_sink sink;
    const char *folder, *guest_path;
    enum upload_manner manner;
    struct stream_writer writer;
    int result;
    struct error err;
};

struct packed {
    struct input_source source;
    struct socket *socket;
    struct buffer piece;
};

static int take(struct entry_sink *sink, const struct tree_entry *given, struct error *err)
{
    struct packer *self = container_of(sink, struct packer, sink);
    size_t skipped = self->folder[1] ? strlen(self->folder) : 0;
    struct tree_entry entry = *given;
    _auto_free_ char *path = xasprintf("%s%s", self->guest_path, entry.path + skipped);
    _auto_free_ char *link =
        entry.type == ENTRY_HARD_LINK ? xasprintf("%s%s", self->guest_path, entry.link + skipped) : NULL;

    entry.path = path;
    entry.link = link ?: entry.link;
    entry.mode &= self->manner == UPLOAD_READ_ONLY ? 0555 : 0777;
    entry.attributes = cursor_of_string("");
    return self->writer.sink.take(&self->writer.sink, &entry, err);
}

static bool is_wanted(const struct walk *walk, const struct gitignore *rules)
{
    const char *path = buffer_text(&walk->path);
    mode_t mode = walk->st.st_mode;

    if (rules && gitignore_leaves_out(rules, path, S_ISDIR(mode)))
        return false;
    if (S_ISLNK(mode))
        return true;
    if (mode != 0 && !S_ISDIR(mode) && !S_ISREG(mode))
        cli_fail("skipped %s: it is not a file, folder or symlink", path);
    else if (faccessat(walk->folder_fd, walk->name, S_ISDIR(mode) ? R_OK | X_OK : R_OK, 0) < 0)
        cli_fail("skipped %s: %s", path, strerror(errno));
    else
        return true;
    return false;
}

static int pack_all(struct packer *self, struct error *err)
{
    _auto_(gitignore_free) struct gitignore *rules =
        self->manner == UPLOAD_PROJECT ? gitignore_begin(self->folder) : NULL;
    _auto_(tree_reader_free) struct tree_reader reader = {.sink = &self->sink, .gives_all_to_root = true};
    _auto_(walk_free) struct walk walk = {0};
    const struct stat root = {.st_mode = S_IFDIR | 0755, .st_mtim.tv_nsec = UTIME_OMIT};
    int step = walk_start(&walk, self->folder);

    if (step < 0)
        return error_system(err, step, "read the folder");
    if (tree_read_one(&reader, walk.folder_fd, ".", &root, self->folder, err) < 0)
        return err->code;
    while ((step = walk_next(&walk)) > WALK_END) {
        const char *path = buffer_text(&walk.path);

        if (step == WALK_LEFT && rules)
            gitignore_leave(&rules);
        if (step == WALK_LEFT || !is_wanted(&walk, rules))
            continue;
        if (tree_read_one(&reader, walk.folder_fd, walk.name, &walk.st, path, err) < 0 ||
            (step == WALK_FOLDER && tree_enter(&walk, err) < 0))
            return err->code;
        if (step == WALK_FOLDER && rules)
            gitignore_enter(&rules, path);
    }
    return step < 0 ? error_system(err, step, "read %s", buffer_text(&walk.path))
                    : stream_writer_finish(&self->writer, err);
}

static void pack(void *argument)
{
    struct packer *self = argument;

    self->result = pack_all(self, &self->err);
    close_fd(&self->writer.fd);
    stream_writer_free(&self->writer);
}

static int next_packed(struct input_source *source, struct cursor *ret, struct error *err)
{
    struct packed *self = container_of(source, struct packed, source);
    uint8_t *room = buffer_reserve(&self->piece, PIECE_SIZE);
    ssize_t n = signals_last_ending() ? -EINTR : stream_read(&self->socket->stream, room, PIECE_SIZE);

    if (n < 0)
        return error_system(err, (int)n, "go on");
    *ret = cursor_of(room, (size_t)n);
    return n > 0;
}

/* The agent's own program puts the files in place, as it does for a template's COPY. */
static int send_files(const struct remote_sandbox *sandbox, struct packer *packer, const char *owner,
                      struct error *err)
{
    static struct thread *thread;
    struct remote_sandbox as_root = *sandbox;
    struct job job;
    int ends[2];

    if (!thread && thread_start(&thread, err) < 0)
        return err->code;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a pair of sockets");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    stream_writer_start(&packer->writer, ends[1], STREAM_FOLDER);
    thread_submit(thread, &job, pack, packer);

    struct packed packed = {.source.next = next_packed, .socket = socket_new(ends[0])};
    as_root.user = "root";
    int r = remote_process_feed_tool(&as_root, "/proc/self/exe",
                                     json_pack("[ss o s]", "place-copy", "/", json_text(owner), ""),
                                     &packed.source, err);
    socket_free(&packed.socket);
    buffer_free(&packed.piece);
    job_wait(&job);
    if (packer->result == 0 || packer->result == -EPIPE || packer->result == -ECONNRESET)
        return r;
    *err = packer->err;
    return packer->result;
}

static int check_vacant(const struct remote_sandbox *sandbox, const char *path, struct error *err)
{
    _auto_(remote_listing_free) struct remote_listing listing = {0};
    _auto_entry_ struct remote_entry there = {0}, inside = {0};
    int r = remote_files_stat(sandbox, path, &there, err);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (there.is_folder && !there.is_symlink &&
        (r = remote_files_list(sandbox, path, 64 * MIB, &listing, err)
                 ?: remote_listing_next(&listing, &inside, err)) <= 0)
        return r;
    return error_set(err, -EEXIST, "the template has something at %s, which a copy cannot hide: use another",
                     path);
}

/* No call names the template's user, but what a call makes belongs to that user. */
static int find_owner(const struct remote_sandbox *sandbox, const char *path, char **ret, struct error *err)
{
    _auto_json_ json_t *request = json_pack("{so}", "path", json_text(path)), *reply = NULL;

    if (remote_sandbox_call(sandbox, "/filesystem.Filesystem/MakeDir", json_incref(request), &reply, err) < 0)
        return err->code;

    const json_t *entry = json_object_get(reply, "entry");
    *ret = xasprintf("%s:%s", reply_text(entry, "owner"), reply_text(entry, "group"));
    return remote_sandbox_call(sandbox, "/filesystem.Filesystem/Remove", json_incref(request), NULL, err);
}

int upload_folder(const struct remote_sandbox *sandbox, const char *folder, const char *guest_path,
                  enum upload_manner manner, struct error *err)
{
    struct packer packer = {.sink.take = take, .folder = folder, .guest_path = guest_path, .manner = manner};
    _auto_free_ char *probe = xasprintf("%s/.owner", guest_path), *owner = NULL;
    int r = check_vacant(sandbox, guest_path, err)
                ?: find_owner(sandbox, probe, &owner, err) ?: send_files(sandbox, &packer, owner, err);

    if (r < 0)
        error_prepend(err, "cannot copy %s", folder);
    return r;
}
