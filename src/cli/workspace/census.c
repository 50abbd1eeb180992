#include "cli/workspace/census.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "tree/walk.h"

#include <fcntl.h>
#include <stdatomic.h>

#define MAGIC "hutch names 1\n"
#define SIZE_MOST (64 * MIB)

static struct {
    struct thread *thread;
    struct job job;
    atomic_bool is_stopped;
    const char *folder;
    char *file;
} census;

static char *file_of(const struct remote_sandbox *sandbox)
{
    struct error ignored;

    return xasprintf("%s/%s.names", workspaces_folder(&ignored) ?: "", sandbox->id);
}

static void count(void *argument)
{
    _auto_buffer_ struct buffer names = {0};
    _auto_(walk_free) struct walk walk = {0};
    int step = walk_start_at(&walk, AT_FDCWD, census.folder);

    buffer_add_text(&names, MAGIC);
    while (step >= 0 && names.size < SIZE_MOST && !census.is_stopped && (step = walk_next(&walk)) > WALK_END)
        if (step == WALK_FILE)
            buffer_add_string(&names, buffer_text(&walk.path) + 1);
        else if (step == WALK_FOLDER && !text_equal(walk.name, ".git"))
            walk_enter(&walk);
    /* Half of it is as true as the whole, so a crash needs no care. */
    if (!census.is_stopped)
        file_create(AT_FDCWD, census.file, buffer_cursor(&names), 0600);
}

void census_start(const struct remote_sandbox *sandbox, const struct workspace *record)
{
    struct error ignored;

    if (thread_start(&census.thread, &ignored) < 0)
        return;
    census.folder = record->folder;
    census.file = file_of(sandbox);
    thread_submit(census.thread, &census.job, count, NULL);
}

void census_stop(void)
{
    census.is_stopped = true;
    if (census.file)
        job_wait(&census.job);
    free(take_pointer(&census.file));
}

json_t *census_load(const struct remote_sandbox *sandbox)
{
    _auto_free_ char *file = file_of(sandbox);
    _auto_buffer_ struct buffer names = {0};
    json_t *paths = json_object();

    file_read(AT_FDCWD, file, 2 * SIZE_MOST, &names);

    struct cursor rest = buffer_cursor(&names);
    if (cursor_accept(&rest, MAGIC))
        for (const char *path; cursor_string(&rest, &path);)
            json_object_set_new_nocheck(paths, path, json_true());
    return paths;
}

void census_forget(const struct remote_sandbox *sandbox)
{
    _auto_free_ char *file = file_of(sandbox);

    unlink(file);
}
