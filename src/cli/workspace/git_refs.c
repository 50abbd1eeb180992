#include "cli/workspace/git_refs.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/workspace/host_file.h"
#include "tree/walk.h"

#include <ctype.h>
#include <fcntl.h>

#define FILE_SIZE_MAX (256 * MIB)

bool git_read_file(int root_fd, const char *path, struct buffer *out)
{
    _auto_close_ int folder_fd = host_open_parent(root_fd, path, false);
    _auto_close_ int fd =
        folder_fd < 0 ? -1
                      : openat(folder_fd, last_name_of(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;

    return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && fd_read_all(fd, FILE_SIZE_MAX, out) == 0;
}

static bool is_object_id(struct cursor text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isxdigit(text.data[i]))
            return false;
    return text.size == 40 || text.size == 64;
}

static bool ends_with(struct cursor text, const char *ending)
{
    return cursor_skip(&text, text.size - strlen(ending)) && cursor_equals(text, ending);
}

/* As git-check-ref-format has it. git passes over other files, such as a lock that a killed commit left. */
static bool is_ref_name(struct cursor name)
{
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] <= ' ' || strchr("\x7F~^:?*[\\", name.data[i]))
            return false;
    for (struct cursor rest = name, part; cursor_field(&rest, '/', &part);)
        if (part.size == 0 || part.data[0] == '.' || ends_with(part, ".lock"))
            return false;
    return cursor_equals(name, "HEAD") ||
           (!ends_with(name, ".") && !ends_with(name, "/") && cursor_accept(&name, "refs/") &&
            !memmem(name.data, name.size, "..", 2) && !memmem(name.data, name.size, "@{", 2));
}

static void add_ref(json_t *refs, struct cursor name, struct cursor id)
{
    if (is_ref_name(name) && is_object_id(cursor_trim(id)))
        json_object_setn_new_nocheck(refs, (const char *)name.data, name.size, json_bytes(cursor_trim(id)));
}

static void add_file(json_t *refs, const char *path, struct cursor content)
{
    if (!text_equal(path, ".git/packed-refs")) {
        add_ref(refs, cursor_of_string(path + strlen(".git/")), content);
        return;
    }
    for (struct cursor line, id; cursor_field(&content, '\n', &line);)
        if (cursor_until(&line, cursor_of_string(" "), &id))
            add_ref(refs, line, id);
}

static void add_unless_changed(json_t *refs, int root_fd, const char *path, const struct changes *changes)
{
    _auto_buffer_ struct buffer content = {0};

    if (!changes_find(changes, path) && git_read_file(root_fd, path, &content))
        add_file(refs, path, buffer_cursor(&content));
}

json_t *git_refs_inside(int root_fd, const struct changes *changes)
{
    const struct change *packed = changes_find(changes, ".git/packed-refs");
    _auto_(walk_free) struct walk walk = {0};
    json_t *refs = json_object();

    /* A file of its own counts for more than a line among the packed ones. */
    if (packed && S_ISREG(packed->after.mode))
        add_file(refs, packed->path, packed->after.bytes);
    add_unless_changed(refs, root_fd, ".git/packed-refs", changes);
    add_unless_changed(refs, root_fd, ".git/HEAD", changes);
    buffer_add_text(&walk.path, ".git/refs");
    for (int step = walk_start_at(&walk, root_fd, ".git/refs");
         step >= 0 && (step = walk_next(&walk)) > WALK_END;)
        if (step == WALK_FOLDER)
            walk_enter(&walk);
        else if (step == WALK_FILE)
            add_unless_changed(refs, root_fd, buffer_text(&walk.path), changes);
    for (const struct change *change = changes->items; change < changes->items + changes->count; change++)
        if (change != packed && change->is_chosen && S_ISREG(change->after.mode) &&
            text_after(change->path, ".git/"))
            add_file(refs, change->path, change->after.bytes);
    return refs;
}

json_t *git_refs_outside(int root_fd)
{
    return git_refs_inside(root_fd, &(struct changes){0});
}
