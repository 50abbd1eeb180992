#include "sandbox/pod_memory.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/cgroup.h"

#include <fcntl.h>

#define NO_LIMIT (1ULL << 62)

struct version {
    const char *limit, *usage, *caches[2];
};

static const struct version v1 = {
    "memory.limit_in_bytes", "memory.usage_in_bytes", {"\ntotal_active_file ", "\ntotal_inactive_file "}};
static const struct version v2 = {"memory.max", "memory.current", {"\nactive_file ", "\ninactive_file "}};
static const struct version *version;
static int limit_fd = -1, usage_fd = -1, stat_fd = -1;

/* The number after that text, or `otherwise`, as for the limit "max". */
static uint64_t read_number(int fd, const char *after, uint64_t otherwise)
{
    char text[4096] = "", *end;
    const char *found = pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, after) : NULL;
    uint64_t number = found ? strtoull(found += strlen(after), &end, 10) : 0;

    return found && end != found ? number : otherwise;
}

static void consider(const struct version *kind, const char *path)
{
    _auto_close_ int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                     limit = openat(folder, kind->limit, O_RDONLY | O_CLOEXEC);

    if (read_number(limit, "", NO_LIMIT) >= read_number(limit_fd, "", NO_LIMIT))
        return;

    if (version) {
        close(limit_fd);
        close(usage_fd);
        close(stat_fd);
    }
    version = kind;
    limit_fd = take_fd(&limit);
    usage_fd = openat(folder, kind->usage, O_RDONLY | O_CLOEXEC);
    stat_fd = openat(folder, "memory.stat", O_RDONLY | O_CLOEXEC);
}

void pod_memory_open(const struct config *config)
{
    struct cgroup_home home;
    struct error ignored;

    if (cgroup_home_find(config, "", &home, &ignored) < 0)
        return;

    /* All that lie around the sandboxes' own. A folder above the mount has no such files. */
    _auto_free_ char *path = xasprintf("/%s", home.paths[CONTROLLER_MEMORY]);
    for (char *slash; (slash = strrchr(path, '/')) != path;) {
        *slash = '\0';
        consider(home.is_v2 ? &v2 : &v1, path);
    }
}

void pod_memory_bound(struct host_memory *memory)
{
    if (!version)
        return;

    uint64_t limit = read_number(limit_fd, "", NO_LIMIT), used = read_number(usage_fd, "", 0);
    for (size_t i = 0; i < ARRAY_SIZE(version->caches); i++) {
        uint64_t cache = read_number(stat_fd, version->caches[i], 0);

        used -= MIN_OF(used, cache);
    }
    memory->total = MIN_OF(memory->total, limit);
    memory->available = MIN_OF(memory->available, limit - MIN_OF(limit, used));
}
