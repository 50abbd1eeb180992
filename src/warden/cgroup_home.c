/* Finding and preparing the cgroups beneath which sandboxes go. */
#include "warden/cgroup.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define V2_CONTROLLERS "+cpu +memory +pids"

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu", "cpuacct", "freezer"};

static bool lists(struct cursor list, char separator, const char *name)
{
    for (struct cursor item; cursor_field(&list, separator, &item);)
        if (cursor_equals(cursor_trim(item), name))
            return true;
    return false;
}

static struct cursor nth_field(struct cursor line, int index)
{
    struct cursor field = {0};

    for (int i = 0; i <= index; i++)
        if (!cursor_field(&line, ' ', &field))
            return (struct cursor){0};
    return field;
}

/* A NULL controller stands for v2. */
static bool find_mount(struct cursor mountinfo, const char *controller, struct cursor *ret_root,
                       struct cursor *ret_path)
{
    for (struct cursor line, mount; cursor_field(&mountinfo, '\n', &line);) {
        if (!cursor_until(&line, cursor_of_string(" - "), &mount) ||
            !cursor_equals(nth_field(line, 0), controller ? "cgroup" : "cgroup2") ||
            (controller && !lists(nth_field(line, 2), ',', controller)))
            continue;
        *ret_root = nth_field(mount, 3);
        *ret_path = nth_field(mount, 4);
        return cursor_accept(ret_path, "/");
    }
    return false;
}

static bool find_own(struct cursor memberships, const char *controller, struct cursor *ret)
{
    for (struct cursor line, number, names; cursor_field(&memberships, '\n', &line);) {
        if (cursor_field(&line, ':', &number) && cursor_field(&line, ':', &names) &&
            (controller ? lists(names, ',', controller) : names.size == 0)) {
            *ret = line;
            return true;
        }
    }
    return false;
}

int cgroup_home_find(const struct config *config, const char *instance, struct cgroup_home *ret,
                     struct error *err)
{
    _auto_buffer_ struct buffer mountinfo = {0}, memberships = {0};
    struct cursor root, mount, own;
    int r;

    if ((r = file_read(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &mountinfo)) < 0 ||
        (r = file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &memberships)) < 0)
        return error_system(err, r, "find the cgroups in /proc/self");

    ret->is_v2 = !find_mount(buffer_cursor(&mountinfo), "memory", &root, &mount);
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const char *controller = ret->is_v2 ? NULL : controller_names[i];

        if (!find_mount(buffer_cursor(&mountinfo), controller, &root, &mount) ||
            !find_own(buffer_cursor(&memberships), controller, &own))
            return error_set(err, -ENOENT,
                             "the %s cgroup controller is not mounted: mount cgroup2 on /sys/fs/cgroup",
                             controller_names[i]);

        /* A container may have only its own part of the tree mounted. */
        _auto_free_ char *mounted_part = xmemdup(root.data, root.size);
        cursor_accept(&own, mounted_part);
        if (config->cgroup_parent[0])
            own = cursor_of_string(text_after(config->cgroup_parent, "/sys/fs/cgroup")
                                       ?: config->cgroup_parent);
        cursor_accept(&own, "/");

        if (snprintf(ret->paths[i], CGROUP_PATH_SIZE, "%.*s/%.*s%shutch-%s", (int)mount.size, mount.data,
                     (int)own.size, own.data, own.size ? "/" : "", instance) >= CGROUP_PATH_SIZE)
            return error_set(err, -ENAMETOOLONG,
                             "the path of our cgroup is too long: set isolation.cgroup_parent");
    }
    return 0;
}

bool cgroup_home_repeats(const struct cgroup_home *home, enum controller controller)
{
    for (enum controller earlier = 0; earlier < controller; earlier++)
        if (text_equal(home->paths[earlier], home->paths[controller]))
            return true;
    return false;
}

/* On v2 a cgroup may hold processes or hand controllers down, but not both. So we step into a child of it. */
static int delegate_controllers(int home_fd, const char *path, struct error *err)
{
    int r = file_set(home_fd, "../cgroup.subtree_control", V2_CONTROLLERS);

    if (r == -EBUSY && (mkdirat(home_fd, "server", 0755) == 0 || errno == EEXIST) &&
        file_set(home_fd, "server/cgroup.procs", "0") == 0 &&
        (r = file_set(home_fd, "../cgroup.subtree_control", V2_CONTROLLERS)) < 0)
        file_set(home_fd, "../cgroup.procs", "0");
    if (r == 0)
        r = file_set(home_fd, "cgroup.subtree_control", V2_CONTROLLERS);
    if (r == -EBUSY || r == -ENOENT || r == -EOPNOTSUPP)
        return error_set(
            err, -EBUSY,
            "cannot set limits in /%s, whose parent %s: run hutch under systemd with Delegate=yes, "
            "or set isolation.cgroup_parent to an empty cgroup",
            path, r == -EBUSY ? "holds other processes" : "lacks the cpu, memory or pids controller");
    return r < 0 ? error_system(err, r, "hand the controllers down to /%s", path) : 0;
}

/* The operator's cgroup is gone after a boot, and systemd hands cpu down only to units that ask for it. A
 * step that fails here shows when the home is made. */
static void prepare_ancestors(int root_fd, const char *home)
{
    for (const char *slash = home; (slash = strchr(slash + 1, '/'));) {
        _auto_free_ char *ancestor = xmemdup(home, (size_t)(slash - home));
        _auto_close_ int fd = openat(root_fd, ancestor, O_PATH | O_DIRECTORY | O_CLOEXEC);
        _auto_free_ char *child = xmemdup(slash + 1, strcspn(slash + 1, "/"));
        struct statfs fs;

        if (fd < 0 || fstatfs(fd, &fs) < 0 ||
            (fs.f_type != CGROUP2_SUPER_MAGIC && fs.f_type != CGROUP_SUPER_MAGIC))
            continue;
        if (fs.f_type == CGROUP2_SUPER_MAGIC)
            file_set(fd, "cgroup.subtree_control", V2_CONTROLLERS);
        mkdirat(fd, child, 0755);
    }
}

int cgroups_open(const struct config *config, const char *instance, struct cgroups *ret, struct error *err)
{
    int r = cgroup_home_find(config, instance, &ret->home, err);

    if (r < 0)
        return r;
    ret->host_cpus = (unsigned)sysconf(_SC_NPROCESSORS_CONF);
    if ((ret->host_root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open /");
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_home_repeats(&ret->home, i))
            continue;
        if (config->cgroup_parent[0])
            prepare_ancestors(ret->host_root_fd, ret->home.paths[i]);
        if (mkdirat(ret->host_root_fd, ret->home.paths[i], 0755) < 0 && errno != EEXIST)
            return error_errno(err, "make the cgroup /%s", ret->home.paths[i]);
    }
    if (!ret->home.is_v2)
        return 0;

    _auto_close_ int home_fd =
        openat(ret->host_root_fd, ret->home.paths[0], O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home_fd < 0)
        return error_errno(err, "open the cgroup /%s", ret->home.paths[0]);
    if ((r = delegate_controllers(home_fd, ret->home.paths[0], err)) < 0)
        cgroups_sweep(ret, true);
    return r;
}

/* The kernel refuses to remove a cgroup that is in use. */
void cgroups_sweep(const struct cgroups *cgroups, bool home_too)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_home_repeats(&cgroups->home, i))
            continue;

        _auto_(folder_close) DIR *home = folder_open(cgroups->host_root_fd, cgroups->home.paths[i]);
        for (struct dirent *entry; home && (entry = folder_next(home));)
            if (entry->d_type == DT_DIR)
                unlinkat(dirfd(home), entry->d_name, AT_REMOVEDIR);
        if (home_too)
            unlinkat(cgroups->host_root_fd, cgroups->home.paths[i], AT_REMOVEDIR);
    }
}
