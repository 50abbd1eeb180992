/*
 * What a step has changed, from one overlay to a new layer. Any change to a file, or beneath a folder, puts a
 * copy of it into the upper layer, with a new change time. So only such folders are entered.
 */
#include "guest/chores/chores.h"

#include "base/memory.h"
#include "base/text.h"
#include "guest/agent.h"
#include "guest/likeness.h"
#include "tree/read.h"
#include "tree/stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define STAMP_COUNT (1U << 24)

/*
 * Without inode numbers, a file that came along with a renamed folder can pass for the one whose place it
 * took, if both have one name and were made in one tick of the clock. Surveys find such twins beforehand.
 * These are sets of bits, so a few others are taken for twins too, and are merely looked at more closely.
 */
struct twins {
    uint8_t seen[STAMP_COUNT / 8], seen_twice[STAMP_COUNT / 8];
    bool has_new_folder; /* what it holds has not been surveyed */
};

struct changes {
    struct walk before, after;
    struct twins *twins;
    bool is_surveying;
    struct tree_reader reader;
    struct stream_writer writer;
};

static void changes_free(struct changes *self)
{
    walk_free(&self->before);
    walk_free(&self->after);
    free(self->twins);
    tree_reader_free(&self->reader);
    stream_writer_free(&self->writer);
}

static uint32_t stamp_of(const struct walk *walk)
{
    const struct stat *st = &walk->st;
    const int64_t parts[] = {st->st_ctim.tv_sec, st->st_ctim.tv_nsec, st->st_mtim.tv_sec,
                             st->st_mtim.tv_nsec};
    uint64_t stamp = text_hash(walk->name);

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        stamp = (stamp ^ (uint64_t)parts[i]) * 0x9E3779B97F4A7C15;
    return (uint32_t)(stamp >> 32) % STAMP_COUNT;
}

/* Returns whether it was set already. */
static bool set_bit(uint8_t *bits, uint32_t number)
{
    bool was_set = bits[number / 8] >> number % 8 & 1;

    bits[number / 8] |= 1 << number % 8;
    return was_set;
}

static bool may_have_twin(const struct changes *self)
{
    uint32_t stamp = stamp_of(&self->before);

    return self->twins && self->twins->seen_twice[stamp / 8] >> stamp % 8 & 1;
}

static bool is_unchanged(const struct changes *self)
{
    const struct stat *a = &self->before.st, *b = &self->after.st;

    if (!are_one_file(a, b) || a->st_mode != b->st_mode || a->st_uid != b->st_uid || a->st_gid != b->st_gid ||
        a->st_size != b->st_size)
        return false;
    if (!may_have_twin(self) || S_ISFIFO(a->st_mode) || !tree_can_carry(a))
        return true;
    return !S_ISDIR(a->st_mode) && (S_ISLNK(a->st_mode) ? have_same_target(&self->before, &self->after)
                                                        : have_same_bytes(&self->before, &self->after));
}

static int compare_folders(struct changes *self, bool has_before, bool has_after, struct error *err);

static int enter(struct changes *self, bool has_before, bool has_after, struct error *err)
{
    has_before = has_before && S_ISDIR(self->before.st.st_mode);
    has_after = has_after && S_ISDIR(self->after.st.st_mode);
    if (!(self->is_surveying ? has_before : has_after))
        return 0;
    if ((has_before && tree_enter(&self->before, err) < 0) ||
        (has_after && tree_enter(&self->after, err) < 0))
        return err->code;
    return compare_folders(self, has_before, has_after, err);
}

static int survey(struct changes *self, bool has_before, bool has_after, struct error *err)
{
    if (!has_before)
        return 0;

    uint32_t stamp = stamp_of(&self->before);
    bool is_folder = S_ISDIR(self->before.st.st_mode);
    if (set_bit(self->twins->seen, stamp) && !set_bit(self->twins->seen_twice, stamp))
        self->twins->has_new_folder |= is_folder;
    return !is_folder || (has_after && is_unchanged(self)) ? 0 : enter(self, true, has_after, err);
}

static int report(struct changes *self, bool has_before, bool has_after, struct error *err)
{
    const struct walk *after = &self->after;

    if (has_before && has_after && is_unchanged(self))
        return 0;
    if (has_after && tree_can_carry(&after->st))
        return tree_read_one(&self->reader, after->folder_fd, after->name, &after->st,
                             buffer_text(&after->path), err)
                   ?: enter(self, has_before, true, err);

    const struct tree_entry deletion = {
        .path = buffer_text(&self->before.path), .type = ENTRY_DELETION, .link = ""};
    return has_before ? self->writer.sink.take(&self->writer.sink, &deletion, err) : 0;
}

/* Takes the walks to the end of the folders that they have just entered. */
static int compare_folders(struct changes *self, bool has_before, bool has_after, struct error *err)
{
    int before = WALK_END, after = WALK_END;

    for (;;) {
        if ((has_before && (before = tree_next(&self->before, err)) < 0) ||
            (has_after && (after = tree_next(&self->after, err)) < 0))
            return err->code;
        has_before = before == WALK_FILE || before == WALK_FOLDER;
        has_after = after == WALK_FILE || after == WALK_FOLDER;
        if (!has_before && !has_after)
            return 0;
        if (has_before && has_after) {
            int order = strcmp(self->before.name, self->after.name);

            has_before = order <= 0;
            has_after = order >= 0;
        }

        int r = (self->is_surveying ? survey : report)(self, has_before, has_after, err);
        if (r < 0)
            return r;
    }
}

static int compare_trees(struct changes *self, const char *before, const char *after, struct error *err)
{
    int r;

    if (*before && (r = walk_start_at(&self->before, AT_FDCWD, before)) < 0)
        return error_system(err, r, "read the folder '%s'", before);
    if ((r = walk_start_at(&self->after, AT_FDCWD, after)) < 0)
        return error_system(err, r, "read the folder '%s'", after);
    return compare_folders(self, *before, true, err);
}

static int find_twins(struct changes *self, const char *before, const char *after, struct error *err)
{
    int r;

    self->twins = xcalloc(1, sizeof *self->twins);
    self->is_surveying = true;
    do {
        memset(self->twins->seen, 0, sizeof self->twins->seen);
        self->twins->has_new_folder = false;
        r = compare_trees(self, before, after, err);
    } while (r == 0 && self->twins->has_new_folder);
    self->is_surveying = false;
    return r;
}

int chore_pack_changes(char **arguments, struct error *err)
{
    _auto_(changes_free) struct changes self = {.reader.sink = &self.writer.sink};
    const char *before = arguments[0], *after = arguments[1];

    if (*before && duties.invents_inode_numbers && find_twins(&self, before, after, err) < 0)
        return err->code;
    stream_writer_start(&self.writer, STDOUT_FILENO, STREAM_FOLDER);
    return compare_trees(&self, before, after, err) ?: stream_writer_finish(&self.writer, err);
}

int chore_place_layer(char **arguments, struct error *err)
{
    _auto_(placer_close) struct placer placer = {.manner = PLACE_LAYER, .budget.spares_disk = true};
    enum stream_shape shape;

    if (!text_to_u64(cursor_of_string(arguments[1]), &placer.budget.max_size) ||
        !text_to_u64(cursor_of_string(arguments[2]), &placer.budget.max_files))
        return error_set(err, -EINVAL, "the limits of a layer must be numbers");
    if (placer_open(&placer, arguments[0], err) < 0 ||
        stream_read_entries(STDIN_FILENO, &shape, &placer.sink, err) < 0)
        return err->code;
    return dprintf(STDOUT_FILENO, "%" PRIu64 " %" PRIu64 "\n", placer.budget.size, placer.budget.files) < 0
               ? error_errno(err, "tell the layer's size")
               : 0;
}
