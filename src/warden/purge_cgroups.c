#include "warden/purge_cgroups.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Adds the name of each, followed by a NUL. */
static void list_children(const char *path, struct buffer *out)
{
    _auto_(folder_close) DIR *folder = folder_open(AT_FDCWD, path);

    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        if (entry->d_type == DT_DIR)
            buffer_add_string(out, entry->d_name);
}

/* A user can give any name to a cgroup in their own part of the tree. */
static bool is_home(const struct purge *purge, const char *path, const char *name)
{
    struct stat st;

    return text_equal(text_after(name, "hutch-") ?: "", purge->state.instance) && stat(path, &st) == 0 &&
           st.st_uid == 0;
}

static void add_home(struct purge *purge, const char *path)
{
    _auto_buffer_ struct buffer children = {0};
    const char *name;

    json_array_append_new(purge->homes, json_string_nocheck(path));
    list_children(path, &children);
    for (struct cursor rest = buffer_cursor(&children); cursor_string(&rest, &name);)
        if (id_is_valid(name, SANDBOX_ID_SIZE) && strlen(name) == SANDBOX_ID_SIZE - 1)
            json_object_set_new(purge->sandboxes, name, json_true());
}

/* Each start may have had a home elsewhere. None has a longer path than a server can keep. */
void purge_find_cgroups(struct purge *purge, const char *path)
{
    _auto_buffer_ struct buffer children = {0};
    const char *name;

    list_children(path, &children);
    for (struct cursor rest = buffer_cursor(&children); cursor_string(&rest, &name);) {
        _auto_free_ char *child = xasprintf("%s/%s", path, name);

        if (strlen(child) > CGROUP_PATH_SIZE)
            continue;
        if (is_home(purge, child, name))
            add_home(purge, child);
        else
            purge_find_cgroups(purge, child);
    }
}

/* One hierarchy stands in for every controller. Where it has no freezer, a kill does nothing. */
static struct cgroup cgroup_in(int root_fd, const char *parent, const char *name, struct cgroup_home *storage)
{
    _auto_free_ char *mark = xasprintf("%s/cgroup.controllers", parent);

    storage->is_v2 = access(mark, F_OK) == 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        text_copy(storage->paths[i], CGROUP_PATH_SIZE, parent + 1);
    return (struct cgroup){root_fd, storage, name};
}

static void kill_children(int root_fd, const char *home)
{
    _auto_buffer_ struct buffer children = {0};
    struct cgroup_home storage;
    const char *name;

    list_children(home, &children);
    for (struct cursor rest = buffer_cursor(&children); cursor_string(&rest, &name);)
        cgroup_kill_all(cgroup_in(root_fd, home, name, &storage));
}

static int remove_home(int root_fd, const char *home, struct error *err)
{
    _auto_buffer_ struct buffer children = {0};
    struct cgroup_home storage;
    const char *name;

    list_children(home, &children);
    for (struct cursor rest = buffer_cursor(&children); cursor_string(&rest, &name);)
        if (cgroup_remove(cgroup_in(root_fd, home, name, &storage), err) < 0)
            return err->code;
    /* systemd removes a scope, with all beneath it, once its last process has ended. */
    return rmdir(home) < 0 && errno != ENOENT ? error_errno(err, "remove the cgroup %s", home) : 0;
}

int purge_cgroups(const struct purge *purge, struct error *err)
{
    _auto_close_ int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    json_t *home;
    size_t i;

    if (root_fd < 0)
        return error_errno(err, "open /");
    json_array_foreach (purge->homes, i, home)
        kill_children(root_fd, json_string_value(home));
    json_array_foreach (purge->homes, i, home)
        if (remove_home(root_fd, json_string_value(home), err) < 0)
            return err->code;
    return 0;
}
