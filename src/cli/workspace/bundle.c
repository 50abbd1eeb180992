#include "cli/workspace/bundle.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/workspace/contents.h"
#include "cli/workspace/git_refs.h"
#include "cli/workspace/host_tool.h"
#include "tree/walk.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define HEX "0123456789abcdef"
#define SHA1_HEX_SIZE 40

struct scratch {
    char *path;
    int fd;
};

static void scratch_remove(struct scratch *scratch)
{
    _auto_(walk_free) struct walk walk = {0};

    if (scratch->fd >= 0) {
        for (int step = walk_start_at(&walk, scratch->fd, ".");
             step >= 0 && (step = walk_next(&walk)) > WALK_END;)
            if (step == WALK_FOLDER)
                walk_enter(&walk);
            else
                unlinkat(walk.folder_fd, walk.name, step == WALK_LEFT ? AT_REMOVEDIR : 0);
        rmdir(scratch->path);
    }
    close_fd(&scratch->fd);
    free(scratch->path);
}

#define GIT(...) ((const char *const[]){"git", __VA_ARGS__, NULL})

static int run_git(const struct scratch *scratch, const char *const *words, int input_fd, int output_fd,
                   struct error *err)
{
    static const char *const variables[] = {"GIT_DIR=.", "GIT_CONFIG_NOSYSTEM=1",
                                            "GIT_CONFIG_GLOBAL=/dev/null", "GIT_NO_REPLACE_OBJECTS=1", NULL};

    return host_tool_run(&(struct host_tool){words, variables, scratch->path, .fds = {input_fd, output_fd}},
                         err);
}

static int run_git_on(const struct scratch *scratch, const char *const *words, struct cursor input,
                      int output_fd, struct error *err)
{
    _auto_close_ int fd = memory_file(input);

    return fd < 0 ? error_system(err, fd, "make a file in memory")
                  : run_git(scratch, words, fd, output_fd, err);
}

static int put(const struct scratch *scratch, const char *path, struct cursor content, struct error *err)
{
    int r = file_create(scratch->fd, path, content, 0600);

    return r < 0 ? error_system(err, r, "write to %s", scratch->path) : 0;
}

static bool is_loose_object(const char *path)
{
    const char *name = text_after(path, ".git/objects/");

    return name && strspn(name, HEX) == 2 && name[2] == '/' && name[3] && !name[3 + strspn(name + 3, HEX)];
}

static bool is_pack(const char *path)
{
    return text_after(path, ".git/objects/pack/") && text_equal(strrchr(path, '.'), ".pack");
}

static bool holds_refs(const char *path)
{
    return text_after(path, ".git/refs/") || text_equal(path, ".git/packed-refs") ||
           text_equal(path, ".git/HEAD");
}

static int fetch_only(struct changes *changes, bool (*is_wanted)(const char *path), struct error *err)
{
    for (struct change *change = changes->items; change < changes->items + changes->count; change++)
        change->is_chosen = S_ISREG(change->after.mode) && is_wanted(change->path);
    return contents_fetch(changes, SIDE_AFTER, err);
}

static bool holds_objects(const char *path)
{
    return is_loose_object(path) || is_pack(path);
}

/* A pack gets its index from this machine's git. */
static int add_objects(const struct scratch *scratch, struct changes *changes, struct error *err)
{
    int r = fetch_only(changes, holds_objects, err);

    for (size_t i = 0; i < changes->count && r == 0; i++) {
        const struct change *change = &changes->items[i];

        if (!change->is_chosen)
            continue;

        const char *path = change->path + strlen(".git/");
        _auto_free_ char *name = is_pack(change->path) ? xasprintf("objects/pack/pack-%zu.pack", i)
                                                       : xmemdup(path, strlen("objects/00"));
        if (is_pack(change->path)) {
            r = put(scratch, name, change->after.bytes, err)
                    ?: run_git(scratch, GIT("index-pack", name), 0, 0, err);
        } else {
            mkdirat(scratch->fd, name, 0700);
            r = put(scratch, path, change->after.bytes, err);
        }
    }
    return r;
}

static int make_repository(struct scratch *scratch, const struct workspace *record, int root_fd, bool is_sha1,
                           struct error *err)
{
    _auto_free_ char *objects = xasprintf("%s/.git/objects", record->folder);
    _auto_buffer_ struct buffer shallow = {0};

    scratch->path = xasprintf("%s/git-XXXXXX", workspaces_folder(err));
    if (!mkdtemp(scratch->path) ||
        (scratch->fd = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "make %s", scratch->path);
    if (run_git(
            scratch,
            GIT("init", "--bare", "--template=", is_sha1 ? "--object-format=sha1" : "--object-format=sha256"),
            0, 0, err) < 0)
        return err->code;
    if (access(objects, F_OK) < 0)
        return 0;
    /* By a link, since a line of that file could not hold every name. */
    if (symlinkat(objects, scratch->fd, "borrowed") < 0)
        return error_errno(err, "write to %s", scratch->path);
    if (put(scratch, "objects/info/alternates", cursor_of_string("../borrowed\n"), err) < 0)
        return err->code;
    return git_read_file(root_fd, ".git/shallow", &shallow)
               ? put(scratch, "shallow", buffer_cursor(&shallow), err)
               : 0;
}

/* Those that name something that no ref outside does. */
static json_t *new_refs(json_t *inside, json_t *outside)
{
    _auto_json_ json_t *had = json_object();
    json_t *wanted = json_object(), *id;
    const char *name;

    json_object_foreach (outside, name, id)
        json_object_set_new(had, json_string_value(id), json_true());
    json_object_foreach (inside, name, id)
        if (!json_object_get(had, json_string_value(id)) &&
            (text_after(name, "refs/heads/") || text_after(name, "refs/tags/") || text_equal(name, "HEAD")))
            json_object_set_nocheck(wanted, name, id);
    return wanted;
}

static int write_pack(const struct scratch *scratch, json_t *wanted, json_t *outside, int fd,
                      struct error *err)
{
    _auto_buffer_ struct buffer updates = {0}, range = {0};
    const char *name;
    json_t *id;

    json_object_foreach (wanted, name, id) {
        buffer_printf(&updates, "update %s %s\n", name, json_string_value(id));
        buffer_printf(&range, "%s\n", name);
    }
    json_object_foreach (outside, name, id)
        buffer_printf(&range, "^%s\n", json_string_value(id));
    return run_git_on(scratch, GIT("update-ref", "--no-deref", "--stdin"), buffer_cursor(&updates), 0, err)
               ?: run_git_on(scratch, GIT("bundle", "create", "-q", "-", "--ignore-missing", "--stdin"),
                             buffer_cursor(&range), fd, err);
}

/* The other lines of its header name its version, and the commits that it builds on. */
static void add_bundled_refs(struct cursor header, json_t *refs)
{
    for (struct cursor line, id; cursor_field(&header, '\n', &line);)
        if (cursor_until(&line, cursor_of_string(" "), &id) && id.size >= SHA1_HEX_SIZE &&
            !cursor_accept(&id, "-"))
            json_array_append_new(refs, json_bytes(line));
}

/* A fetch from a bundle checks less than one from a server: it would take a tree with a .git in it. */
static int check_bundle(const struct scratch *scratch, int fd, json_t *refs, struct error *err)
{
    _auto_buffer_ struct buffer start = {0};
    struct cursor header;

    lseek(fd, 0, SEEK_SET);
    fd_read_all(fd, 16 * MIB, &start);

    struct cursor rest = buffer_cursor(&start);
    if (!cursor_until(&rest, cursor_of_string("\n\n"), &header) ||
        lseek(fd, (off_t)header.size + 2, SEEK_SET) < 0)
        return error_set(err, -EBADMSG, "git wrote no bundle");
    add_bundled_refs(header, refs);
    return run_git(scratch, GIT("index-pack", "--strict", "--fix-thin", "--stdin"), fd, 0, err);
}

static int deliver(int from_fd, const char *path, struct error *err)
{
    _auto_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    off_t offset = 0;
    ssize_t n = fd;

    while (n >= 0 && (n = sendfile(fd, from_fd, &offset, GIB)) > 0)
        ;
    return n < 0 || fsync(fd) < 0 ? error_errno(err, "write %s", path) : 0;
}

int bundle_make(struct changes *changes, const struct workspace *record, int root_fd, const char *path,
                json_t **ret_refs, struct error *err)
{
    _auto_(scratch_remove) struct scratch scratch = {.fd = -1};

    if (changes_find(changes, ".git/reftable/tables.list"))
        return error_set(
            err, -ENOTSUP,
            "the repository keeps its refs in a reftable: run \"git bundle create\" in the sandbox");
    if (fetch_only(changes, holds_refs, err) < 0)
        return err->code;

    _auto_json_ json_t *outside = git_refs_outside(root_fd), *inside = git_refs_inside(root_fd, changes),
                       *wanted = new_refs(inside, outside), *refs = json_array();
    if (json_object_size(wanted) == 0)
        return 0;

    bool is_sha1 = json_string_length(json_object_iter_value(json_object_iter(wanted))) == SHA1_HEX_SIZE;
    if (make_repository(&scratch, record, root_fd, is_sha1, err) < 0 ||
        add_objects(&scratch, changes, err) < 0)
        return err->code;

    _auto_close_ int fd = openat(scratch.fd, "bundle", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_errno(err, "write to %s", scratch.path);
    if (write_pack(&scratch, wanted, outside, fd, err) < 0)
        return strstr(err->message, "empty bundle") ? 0 : err->code; /* All moved back to older commits. */
    if (check_bundle(&scratch, fd, refs, err) < 0 || deliver(fd, path, err) < 0)
        return err->code;
    *ret_refs = take_pointer(&refs);
    return 0;
}
