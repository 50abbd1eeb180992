#include "images/trees/tar.h"
#include "images/trees/trees.h"
#include "tree/place.h"
#include "tree/remove.h"
#include "tree/sources.h"

#include <fcntl.h>

struct budget order_budget(const json_t *order)
{
    return (struct budget){.max_size = order_number(order, "max_size"),
                           .max_files = order_number(order, "max_files"),
                           .spares_disk = true};
}

void result_set_spent(json_t *result, const struct budget *budget)
{
    json_object_set_new(result, "size", json_integer((json_int_t)budget->size));
    json_object_set_new(result, "files", json_integer((json_int_t)budget->files));
}

static int read_archive(int fd, struct entry_sink *sink, struct error *err)
{
    struct tar_losses losses = {0};
    int r = tar_read(fd, TAR_ANY_COMPRESSION, sink, &losses, err);

    tar_tell_losses(&losses);
    return r;
}

static int extract(const json_t *order, json_t *result, struct error *err)
{
    _auto_(placer_close) struct placer placer = {.budget = order_budget(order)};
    _auto_close_ int fd = open(order_text(order, "file"), O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "open the uploaded files");
    if (placer_open(&placer, order_text(order, "root"), err) < 0 || read_archive(fd, &placer.sink, err) < 0)
        return err->code;
    result_set_spent(result, &placer.budget);
    return 0;
}

static int pack_add(const json_t *order, json_t *result, struct error *err)
{
    _auto_buffer_ struct buffer patterns = {0};
    struct sources sources = {.root = order_text(order, "root"),
                              .gives_all_to_root = true,
                              .omits_times = json_is_true(json_object_get(order, "no_times")),
                              .budget = order_budget(order),
                              .is_archive = tar_is_archive,
                              .read_archive = read_archive};
    const json_t *list = json_object_get(order, "sources");

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pattern = json_string_value(json_array_get(list, i));

        if (!pattern)
            return error_set(err, -EINVAL, "each source must be a string");
        buffer_add_string(&patterns, pattern);
    }
    sources.patterns = buffer_cursor(&patterns);
    if (sources_pack(&sources, STDOUT_FILENO, err) < 0)
        return err->code;
    result_set_spent(result, &sources.budget);
    return 0;
}

static int clear(const json_t *order, json_t *result, struct error *err)
{
    const json_t *roots = json_object_get(order, "roots");

    for (size_t i = 0; i < json_array_size(roots); i++) {
        const char *root = json_string_value(json_array_get(roots, i)) ?: "";
        int r = tree_empty(AT_FDCWD, root, &(struct budget){0});

        if (r < 0)
            return error_system(err, r, "empty the folder '%s'", root);
    }
    return 0;
}

const struct images_command tree_commands[] = {
    {"unpack", trees_unpack},
    {"extract", extract},
    {"pack-add", pack_add},
    {"export", trees_export},
    {"clear", clear},
    {"pack-tree", trees_pack},
    {"place-tree", trees_place},
    {0},
};
