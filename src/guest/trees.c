/* Listing and removing trees, a batch per turn so that other calls go on. */
#include "base/text.h"
#include "guest/entry.h"
#include "guest/loop.h"
#include "guest/metadata.h"
#include "guest/operations.h"
#include "tree/walk.h"

#include <fcntl.h>

#define ENTRIES_PER_TURN 256
#define ENTRY_SIZE_MAX (64 * KIB)

struct tree_call {
    struct call call;
    struct walk walk;
    uint32_t depth;
};

static int moved_meanwhile(const struct walk *walk, struct error *err)
{
    return error_set(err, -ESTALE, "'%.300s' was moved meanwhile: try again", buffer_text(&walk->path));
}

static int list_dir_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    struct tree_call *self = (struct tree_call *)call;
    int r;

    if ((r = file_target_decode(payload, &target, err)) < 0 ||
        (r = entry_require_folder(buffer_text(&target.path), err)) < 0)
        return r;
    self->depth = target.request.depth;
    r = walk_start(&self->walk, buffer_text(&target.path));
    return r < 0 ? error_system(err, r, "list '%s'", buffer_text(&target.path)) : CALL_CONTINUES;
}

static int list_dir_step(struct call *call, struct error *err)
{
    struct tree_call *self = (struct tree_call *)call;

    for (int i = 0; i < ENTRIES_PER_TURN; i++) {
        if (!call_can_send(call, ENTRY_SIZE_MAX))
            return CALL_CONTINUES;

        int step = walk_next(&self->walk);
        if (step < 0)
            return moved_meanwhile(&self->walk, err);
        if (step == WALK_END)
            return CALL_DONE;
        if (step == WALK_LEFT)
            continue;

        /* What vanishes while we list is left out, and a folder that even root cannot read is listed as
         * empty. */
        const char *path = buffer_text(&self->walk.path);
        int r = entry_send(call, path, err);
        if (r < 0 && r != -ENOENT && r != -EACCES)
            return r;
        if (step == WALK_FOLDER && self->walk.depth < self->depth && (r = walk_enter(&self->walk)) < 0 &&
            r != -ENOENT && r != -EACCES)
            return error_system(err, r, "list '%s'", path);
    }
    loop_again();
    return CALL_CONTINUES;
}

static int remove_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    int r = file_target_decode(payload, &target, err);

    if (r < 0)
        return r;

    /* An empty path stands for the home folder, and is more likely a slip than a wish. */
    const char *path = buffer_text(&target.path);
    if (!*target.request.path || text_equal(path, "/"))
        return error_set(err, -EINVAL, "the path to remove is empty or the root: name a file or directory");
    metadata_follow(path, NULL);
    if (unlink(path) == 0 || errno == ENOENT || errno == ENOTDIR)
        return CALL_DONE;
    r = errno == EISDIR ? walk_start(&((struct tree_call *)call)->walk, path) : -errno;
    return r < 0 ? error_system(err, r, "remove '%s'", path) : CALL_CONTINUES;
}

static int remove_step(struct call *call, struct error *err)
{
    struct walk *walk = &((struct tree_call *)call)->walk;

    for (int i = 0; i < ENTRIES_PER_TURN; i++) {
        int step = walk_next(walk), r;
        const char *path = buffer_text(&walk->path);

        if (step < 0)
            return moved_meanwhile(walk, err);
        if (step == WALK_END)
            return rmdir(path) < 0 && errno != ENOENT ? error_errno(err, "remove '%s'", path) : CALL_DONE;
        if (step == WALK_FOLDER)
            r = walk_enter(walk);
        else
            r = unlinkat(walk->folder_fd, walk->name, step == WALK_LEFT ? AT_REMOVEDIR : 0) < 0 ? -errno : 0;
        if (step != WALK_FOLDER)
            metadata_follow(path, NULL);
        if (r < 0 && r != -ENOENT)
            return error_system(err, r, "remove '%s'", path);
    }
    loop_again();
    return CALL_CONTINUES;
}

static void tree_release(struct call *call)
{
    walk_free(&((struct tree_call *)call)->walk);
}

const struct operation list_dir_operation = {.state_size = sizeof(struct tree_call),
                                             .open = list_dir_open,
                                             .step = list_dir_step,
                                             .release = tree_release};
const struct operation remove_operation = {.state_size = sizeof(struct tree_call),
                                           .open = remove_open,
                                           .step = remove_step,
                                           .release = tree_release};
