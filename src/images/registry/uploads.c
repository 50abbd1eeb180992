/* Files that clients send, which are kept in the store under names that api chooses. */
#include "base/units.h"
#include "images/registry/commands.h"
#include "images/registry/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Returns the store, once the name is known to stay inside it. Names with a dot first are for drafts. */
static int open_store_for(const json_t *order, const char *name, struct error *err)
{
    if (!*name || *name == '.' || strchr(name, '/'))
        return error_set(err, -EINVAL, "\"%.100s\" cannot be the name of an upload", name);
    return store_open_folder(order, err);
}

static int read_input(void *to, size_t size, struct error *err)
{
    if (fread(to, 1, size, stdin) == size)
        return 0;
    return ferror(stdin) ? error_errno(err, "read the upload")
                         : error_set(err, -EPIPE, "the upload was cut off before its end");
}

static int copy_pieces(struct store_draft *draft, uint64_t max_size, struct error *err)
{
    uint8_t bytes[64 * KIB];
    char limit[SIZE_TEXT_SIZE];

    for (uint32_t length; read_input(&length, sizeof length, err) == 0;) {
        size_t left = le32toh(length);

        if (left == 0)
            return 0;
        if (draft->size + left > max_size)
            return error_set(err, -EFBIG, "the upload is larger than %s (template.max_size)",
                             units_format_size(max_size, limit));
        for (size_t size; (size = MIN_OF(left, sizeof bytes)) > 0; left -= size)
            if (read_input(bytes, size, err) < 0 || store_draft_write(draft, cursor_of(bytes, size), err) < 0)
                return err->code;
    }
    return err->code;
}

int run_receive(const json_t *order, json_t *result, struct error *err)
{
    const char *name = order_text(order, "name");
    _auto_close_ int store_fd = open_store_for(order, name, err);
    _auto_(store_draft_drop) struct store_draft draft = {0};

    if (store_fd < 0 || store_draft_begin(store_fd, 0, &draft, err) < 0 ||
        copy_pieces(&draft, order_number(order, "max_size"), err) < 0)
        return err->code;
    /* No digest would show later that a power loss took part of it. */
    if (fdatasync(draft.fd) < 0)
        return error_errno(err, "write the upload to disk");
    json_object_set_new(result, "size", json_integer((json_int_t)draft.size));
    return store_draft_keep(&draft, name, err);
}

int run_has(const json_t *order, json_t *result, struct error *err)
{
    const char *name = order_text(order, "name");
    _auto_close_ int store_fd = open_store_for(order, name, err);
    if (store_fd < 0)
        return store_fd;

    bool present = utimensat(store_fd, name, NULL, AT_SYMLINK_NOFOLLOW) == 0;
    if (!present && errno != ENOENT)
        return error_errno(err, "look for %s in the store", name);
    json_object_set_new(result, "present", json_boolean(present));
    return 0;
}
