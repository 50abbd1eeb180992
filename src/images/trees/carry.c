/* A tree between two nodes. A stream has no place for its root, so that comes first, under another name. */
#include "images/trees/trees.h"
#include "tree/place.h"
#include "tree/read.h"
#include "tree/stream.h"

#include <fcntl.h>

#define ROOT_STAND_IN "/root"

static int pack_one(struct tree_reader *reader, const struct walk *walk, struct error *err)
{
    const char *path = buffer_text(&walk->path);

    if (S_ISCHR(walk->st.st_mode) && walk->st.st_rdev == 0)
        return reader->sink->take(
            reader->sink, &(struct tree_entry){.path = path, .type = ENTRY_DELETION, .link = ""}, err);
    return tree_read_one(reader, walk->folder_fd, walk->name, &walk->st, path, err);
}

int trees_pack(const json_t *order, json_t *result, struct error *err)
{
    const char *root = order_text(order, "root");
    _auto_(stream_writer_free) struct stream_writer writer = {0};
    _auto_(tree_reader_free) struct tree_reader reader = {.sink = &writer.sink};
    _auto_(walk_free) struct walk walk = {0};
    struct stat st;
    int step = stat(root, &st) < 0 ? -errno : walk_start_at(&walk, AT_FDCWD, root);

    if (step < 0)
        return error_system(err, step, "read the folder '%s'", root);
    stream_writer_start(&writer, STDOUT_FILENO, STREAM_FOLDER);
    if (tree_read_one(&reader, AT_FDCWD, root, &st, ROOT_STAND_IN, err) < 0)
        return err->code;
    while ((step = tree_next(&walk, err)) > WALK_END)
        if (step != WALK_LEFT &&
            (pack_one(&reader, &walk, err) < 0 || (step == WALK_FOLDER && tree_enter(&walk, err) < 0)))
            return err->code;
    return step ?: stream_writer_finish(&writer, err);
}

struct arrival {
    struct entry_sink sink;
    struct placer *placer;
    bool has_root;
};

static int place_one(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct arrival *arrival = (struct arrival *)sink;
    struct tree_entry placed = *entry;

    if (!arrival->has_root)
        placed.path = "";
    arrival->has_root = true;
    return placer_put(arrival->placer, &placed, err);
}

/* The limits of a template held where it was built. */
int trees_place(const json_t *order, json_t *result, struct error *err)
{
    _auto_(placer_close) struct placer placer = {.manner = PLACE_LAYER, .budget.spares_disk = true};
    struct arrival arrival = {.sink = {place_one}, .placer = &placer};
    enum stream_shape shape;

    return placer_open(&placer, order_text(order, "root"), err)
               ?: stream_read_entries(STDIN_FILENO, &shape, &arrival.sink, err);
}
