#include "cli/workspace/census.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "tree/walk.h"
#include "warden/program.h"

#include <fcntl.h>
#include <sys/file.h>

#define MAGIC "hutch names 2\n"
#define SIZE_MOST (64 * MIB)

static char *file_of(const struct remote_sandbox *sandbox)
{
    struct error ignored;

    return xasprintf("%s/%s.names", workspaces_folder(&ignored) ?: "", sandbox->id);
}

/* Half of it is as true as the whole, so a crash needs no care. */
static int count(const char *folder, int fd)
{
    _auto_buffer_ struct buffer names = {0};
    _auto_(walk_free) struct walk walk = {0};
    int step = walk_start_at(&walk, AT_FDCWD, folder);

    buffer_add_text(&names, MAGIC);
    while (step >= 0 && names.size < SIZE_MOST && (step = walk_next(&walk)) > WALK_END)
        if (step == WALK_FILE) {
            buffer_add_string(&names, buffer_text(&walk.path) + 1);
            buffer_add_u64(&names, walk.st.st_ino);
        } else if (step == WALK_FOLDER && !text_equal(walk.name, ".git")) {
            walk_enter(&walk);
        }
    return fd_write_all(fd, names.data, names.size);
}

void census_start(const struct remote_sandbox *sandbox, const struct workspace *record)
{
    _auto_free_ char *file = file_of(sandbox);
    _auto_close_ int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX) < 0 || fork() != 0)
        return;
    /* Neither Ctrl-C nor whoever reads our output to its end must reach it. */
    setsid();
    child_reset_signals();
    fd_close_others(&fd, 1);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    _exit(count(record->folder, fd) < 0);
}

json_t *census_load(const struct remote_sandbox *sandbox)
{
    _auto_free_ char *file = file_of(sandbox);
    _auto_close_ int fd = open(file, O_RDONLY | O_CLOEXEC);
    _auto_buffer_ struct buffer names = {0};
    json_t *paths = json_object();
    uint64_t inode;

    if (fd >= 0 && flock(fd, LOCK_SH) == 0)
        fd_read_all(fd, 2 * SIZE_MOST, &names);

    struct cursor rest = buffer_cursor(&names);
    if (cursor_accept(&rest, MAGIC))
        for (const char *path; cursor_string(&rest, &path) && cursor_u64(&rest, &inode);)
            json_object_set_new_nocheck(paths, path, json_integer((json_int_t)inode));
    return paths;
}

void census_forget(const struct remote_sandbox *sandbox)
{
    _auto_free_ char *file = file_of(sandbox);

    unlink(file);
}
