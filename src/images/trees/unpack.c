/* Applies an image's layers, one after the other, to one plain tree. */
#include "base/memory.h"
#include "base/text.h"
#include "images/trees/layer.h"
#include "images/trees/trees.h"
#include "tree/path.h"
#include "tree/place.h"
#include "tree/read.h"

#include <fcntl.h>

#define WHITEOUT ".wh."
#define AUFS_OWN WHITEOUT WHITEOUT
#define OPAQUE AUFS_OWN ".opq"

/* Hashes alone, to stay small. A collision would only keep a file that its own image has hidden. */
struct path_set {
    uint64_t *slots;
    size_t capacity, count;
};

struct unpacking {
    struct entry_sink sink;
    struct placer placer;
    struct tar_losses losses;
    /* Of this layer. Whiteouts hide only what lies below it, wherever in it they come. */
    struct path_set own_paths;
    struct budget own_entries;
};

static void unpacking_free(struct unpacking *self)
{
    placer_close(&self->placer);
    free(self->own_paths.slots);
}

static uint64_t hash_path(const struct buffer *path)
{
    uint64_t hash = 0xCBF29CE484222325;

    for (size_t i = 0; i < path->size; i++)
        hash = (hash ^ path->data[i]) * 0x100000001B3;
    return (hash ^ hash >> 32) ?: 1;
}

static uint64_t *find_slot(const struct path_set *set, uint64_t hash)
{
    size_t i = hash & (set->capacity - 1);

    while (set->slots[i] && set->slots[i] != hash)
        i = (i + 1) & (set->capacity - 1);
    return &set->slots[i];
}

static bool set_has(const struct path_set *set, const struct buffer *path)
{
    return set->count > 0 && *find_slot(set, hash_path(path));
}

static void set_add(struct path_set *set, const struct buffer *path)
{
    if (set->count >= set->capacity / 4 * 3) {
        struct path_set old = *set;

        set->capacity = old.capacity * 2 ?: KIB;
        set->slots = xcalloc(set->capacity, sizeof *set->slots);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i])
                *find_slot(set, old.slots[i]) = old.slots[i];
        free(old.slots);
    }

    uint64_t hash = hash_path(path);
    *find_slot(set, hash) = hash;
    set->count++;
}

static int hide(struct unpacking *self, const char *path, struct error *err)
{
    return placer_put(&self->placer, &(struct tree_entry){.path = path, .type = ENTRY_DELETION}, err);
}

static int hide_contents(struct unpacking *self, const char *real_folder, struct error *err)
{
    _auto_(walk_free) struct walk walk = {0};

    buffer_add_text(&walk.path, real_folder);

    int r = walk_start_at(&walk, self->placer.root_fd, path_at_root(real_folder));
    if (r < 0)
        return error_system(err, r, "read the folder '%s'", real_folder);
    for (int step; r == 0 && (step = tree_next(&walk, err)) != WALK_END;) {
        if (step < 0)
            return step;
        if (step != WALK_LEFT && !set_has(&self->own_paths, &walk.path))
            r = hide(self, buffer_text(&walk.path), err);
        else if (step == WALK_FOLDER)
            r = tree_enter(&walk, err);
    }
    return r;
}

static int apply_whiteout(struct unpacking *self, const char *marker, struct error *err)
{
    const char *hidden = text_after(path_name(marker), WHITEOUT);
    bool is_opaque = text_equal(path_name(marker), OPAQUE);
    _auto_buffer_ struct buffer real = {0};
    struct stat st;

    if (!*hidden || text_equal(hidden, ".") || text_equal(hidden, ".."))
        return error_set(err, -EBADMSG, "the whiteout '%.300s' names no file", marker);
    if (path_resolve_parent(self->placer.root_fd, marker, &real, err) < 0)
        return err->code;
    path_go_up(&real);
    if (!is_opaque)
        path_add(&real, hidden);
    if (fstatat(self->placer.root_fd, path_at_root(buffer_text(&real)), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : error_errno(err, "apply the whiteout '%s'", marker);
    if (!is_opaque && !set_has(&self->own_paths, &real))
        return hide(self, buffer_text(&real), err);
    return S_ISDIR(st.st_mode) ? hide_contents(self, buffer_text(&real), err) : 0;
}

/* For a file that is missing though this layer has named it. */
static bool is_left_out(const struct unpacking *self, const char *path)
{
    _auto_buffer_ struct buffer real = {0};
    struct error ignored;

    return self->losses.devices > 0 &&
           path_resolve_parent(self->placer.root_fd, path, &real, &ignored) == 0 &&
           set_has(&self->own_paths, &real);
}

static int take(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct unpacking *self = (struct unpacking *)sink;
    struct buffer *placed = &self->placer.placed;
    int r = budget_spend(&self->own_entries, entry->size, err);

    if (r < 0)
        return r;
    if (text_after(path_name(entry->path), WHITEOUT))
        return apply_whiteout(self, entry->path, err);
    if (text_after(entry->path, "/" AUFS_OWN))
        return 0;
    r = placer_put(&self->placer, entry, err);
    /* A further name of a device that was left out. Its place was counted before the link failed. */
    if (r == -ENOENT && entry->type == ENTRY_HARD_LINK && is_left_out(self, entry->link)) {
        budget_refund(&self->placer.budget, 0);
        self->losses.devices++;
        return 0;
    }
    for (; r == 0 && placed->size > 0 && !set_has(&self->own_paths, placed); path_go_up(placed))
        set_add(&self->own_paths, placed);
    return r;
}

int trees_unpack(const json_t *order, json_t *result, struct error *err)
{
    _auto_(unpacking_free) struct unpacking self = {.sink.take = take, .placer.budget = order_budget(order)};
    const json_t *layers = json_object_get(order, "layers");

    if (placer_open(&self.placer, order_text(order, "root"), err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);

        free(self.own_paths.slots);
        self.own_paths = (struct path_set){0};
        self.own_entries = order_budget(order);
        if (layer_read(order_text(order, "store"), layer, &self.sink, &self.losses, err) < 0) {
            error_prepend(err, "layer %zu (%.19s)", i + 1, order_text(layer, "digest"));
            return err->code;
        }
    }
    tar_tell_losses(&self.losses);
    result_set_spent(result, &self.placer.budget);
    return 0;
}
