/* Files of the folder that a workspace came from. No symlink on the way to one is ever followed. */
#pragma once

#include "cli/workspace/changes.h"
#include "wire/sha256.h"

/* Equal for two versions exactly if git would record the same. */
struct fingerprint {
    char text[sizeof "100644 " + SHA256_HEX_SIZE];
};

struct host_file {
    struct stat st; /* zeroed if nothing is there */
    struct fingerprint fingerprint;
    size_t obstacle_size; /* not 0: that much of the path is no folder */
    int64_t moved_ns;     /* the latest time at which a folder on the way may have been renamed */
};

struct fingerprint fingerprint_of(const struct version *version);

/* Returns the folder that holds `path`, or -errno: -ENOTDIR if something else is in the way. */
int host_open_parent(int root_fd, const char *path, bool makes_missing);
int host_file_look(int root_fd, const char *path, struct host_file *ret, struct error *err);
/* Whether it has been written, replaced or moved into place since then. */
bool host_file_is_newer(const struct host_file *file, int64_t since_ns);
/* Root gives what it makes to the owner of `like`, as if that user had. Returns 0 or -errno. */
int host_give_away(int dir_fd, const char *name, const struct stat *like);

static inline const char *last_name_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}
