/* Walks two trees side by side, and tells where they differ. Neither changes meanwhile. */
#include "guest/likeness.h"
#include "guest/loop.h"
#include "guest/operations.h"
#include "tree/walk.h"

#include <fcntl.h>
#include <sys/stat.h>

#define ENTRIES_PER_TURN 512
#define COMPARED_SIZE_MAX (64 * MIB)
#define PATH_SIZE_MAX (32 * KIB)

struct side {
    struct walk walk;
    size_t root_size;
    bool has_entry;
    struct stat st;
};

struct compare_call {
    struct call call;
    struct side before, after;
    int template_fd;
};

static int advance(struct side *side, bool enters)
{
    int step = enters && S_ISDIR(side->st.st_mode) ? walk_enter(&side->walk) : 0;

    if (step == -EACCES) /* Another user's, in a host folder. The sandbox could not look into it either. */
        step = 0;
    while (step >= 0 && (step = walk_next(&side->walk)) == WALK_LEFT)
        ;
    side->has_entry = step > WALK_END;
    if (side->has_entry && fstatat(side->walk.folder_fd, side->walk.name, &side->st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return MIN_OF(step, 0);
}

static const char *path_of(const struct side *side)
{
    return buffer_text(&side->walk.path) + side->root_size;
}

/* In the order of the walks, where a folder's contents come before its next neighbour. */
static int order_of(const struct side *before, const struct side *after)
{
    if (!before->has_entry || !after->has_entry)
        return before->has_entry ? -1 : 1;

    const uint8_t *a = (const uint8_t *)path_of(before), *b = (const uint8_t *)path_of(after);
    while (*a && *a == *b)
        a++, b++;
    return (*a == '/' ? 1 : *a ? *a + 1 : 0) - (*b == '/' ? 1 : *b ? *b + 1 : 0);
}

/* Any change beneath a folder would have put a copy of it into the layer. */
static bool are_untouched_folders(const struct compare_call *self)
{
    struct stat st;

    return S_ISDIR(self->before.st.st_mode) && are_one_file(&self->before.st, &self->after.st) &&
           fstatat(self->template_fd, path_of(&self->after) + 1, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           are_one_file(&st, &self->after.st);
}

static bool have_same_content(const struct side *before, const struct side *after)
{
    const struct stat *a = &before->st, *b = &after->st;

    if ((a->st_mode & S_IFMT) != (b->st_mode & S_IFMT))
        return false;
    if (!S_ISREG(a->st_mode) && !S_ISLNK(a->st_mode))
        return true;
    if (a->st_size != b->st_size)
        return false;
    if (are_one_file(a, b))
        return true;
    return S_ISLNK(a->st_mode)
               ? have_same_target(&before->walk, &after->walk)
               : (uint64_t)a->st_size <= COMPARED_SIZE_MAX && have_same_bytes(&before->walk, &after->walk);
}

static int compare_next(struct compare_call *self)
{
    int order = order_of(&self->before, &self->after);
    const struct stat *a = &self->before.st, *b = &self->after.st;
    const struct difference difference = {
        .path = path_of(order < 0 ? &self->before : &self->after),
        .mode_before = order <= 0 ? a->st_mode : 0,
        .mode_after = order >= 0 ? b->st_mode : 0,
        .content_differs = order != 0 || !have_same_content(&self->before, &self->after),
    };

    if (difference.content_differs || a->st_mode != b->st_mode || a->st_uid != b->st_uid ||
        a->st_gid != b->st_gid) {
        _auto_buffer_ struct buffer encoded = {0};

        if (strlen(difference.path) > PATH_SIZE_MAX)
            return -ENAMETOOLONG;
        difference_encode(&encoded, &difference);
        call_send(&self->call, DATA_DIFFERENCE, buffer_cursor(&encoded));
    }

    bool enters = order != 0 || !are_untouched_folders(self);
    return (order <= 0 ? advance(&self->before, enters) : 0)
               ?: order >= 0 ? advance(&self->after, enters)
                             : 0;
}

static int start(struct side *side, struct cursor *payload, struct error *err)
{
    const char *root;

    if (!cursor_string(payload, &root))
        return malformed_request(err);
    side->root_size = strlen(root);

    int r = walk_start(&side->walk, root) ?: advance(side, false);
    return r < 0 ? error_system(err, r, "read '%s'", root) : 0;
}

static int compare_open(struct call *call, struct cursor payload, struct error *err)
{
    struct compare_call *self = (struct compare_call *)call;
    const char *template;

    self->template_fd = -1;
    if (start(&self->before, &payload, err) < 0 || start(&self->after, &payload, err) < 0)
        return err->code;
    if (cursor_string(&payload, &template))
        self->template_fd = open(template, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return CALL_CONTINUES;
}

static int compare_step(struct call *call, struct error *err)
{
    struct compare_call *self = (struct compare_call *)call;

    for (int i = 0; i < ENTRIES_PER_TURN; i++) {
        if (!self->before.has_entry && !self->after.has_entry)
            return CALL_DONE;
        if (!call_can_send(call, PATH_SIZE_MAX + KIB))
            return CALL_CONTINUES;

        int r = compare_next(self);
        if (r < 0)
            return error_system(err, r, "compare '%.200s'", path_of(&self->after));
    }
    loop_again();
    return CALL_CONTINUES;
}

static void compare_release(struct call *call)
{
    close_fd(&((struct compare_call *)call)->template_fd);
    walk_free(&((struct compare_call *)call)->before.walk);
    walk_free(&((struct compare_call *)call)->after.walk);
}

const struct operation compare_operation = {.state_size = sizeof(struct compare_call),
                                            .open = compare_open,
                                            .step = compare_step,
                                            .release = compare_release};
