#include "audit/change_list.h"

#include "base/text.h"

#define PATHS_SIZE_MAX (256 * KIB)
#define FOLDERS_MAX 100
#define FOLDER_DEPTH 3

struct change_list change_list_begin(json_t *data, size_t most_paths)
{
    json_object_update_new(data, json_pack("{s[] s[] s[] s{si si si}}", "added", "modified", "deleted",
                                           "counts", "added", 0, "modified", 0, "deleted", 0));
    return (struct change_list){data, most_paths, PATHS_SIZE_MAX};
}

static void count(json_t *counts, const char *name)
{
    json_object_set_new(counts, name, json_integer(json_get_integer(counts, name) + 1));
}

static void leave_out(json_t *data, const char *path)
{
    _auto_buffer_ struct buffer folder = {0};
    size_t size = 0;

    if (!json_object_get(data, "left_out"))
        json_object_set_new(data, "left_out", json_object());
    for (size_t i = 1, depth = 0; path[i - 1] && i < KIB && depth < FOLDER_DEPTH; i++) {
        if (path[i] == '/') {
            size = i;
            depth++;
        }
    }
    text_add_bytes_as_unicode(&folder, cursor_of(path, size));

    json_t *folders = json_object_get(data, "left_out");
    bool has_place =
        json_object_size(folders) < FOLDERS_MAX || json_object_get(folders, buffer_text(&folder));
    count(folders, size > 0 && has_place ? buffer_text(&folder) : "/");
}

void change_list_add(struct change_list *list, const struct difference *difference)
{
    const char *kind = !difference->mode_before ? "added" : !difference->mode_after ? "deleted" : "modified";
    size_t size = strlen(difference->path);

    count(json_object_get(list->data, "counts"), kind);
    if (list->paths_left == 0 || size > list->size_left) {
        leave_out(list->data, difference->path);
        return;
    }
    list->paths_left--;
    list->size_left -= size;
    json_array_append_new(json_object_get(list->data, kind), json_text(difference->path));
}
