/* One file on its way from a tree, an archive or a stream to another of the three. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

#define TREE_ID_MAX 65535
#define TREE_ID_NOBODY 65534 /* stands for any id above that */
#define ATTRIBUTES_SIZE_MAX (128 * KIB)
#define MODE_BITS 07777

/* In place of a file's type. */
#define ENTRY_DELETION 0
#define ENTRY_HARD_LINK S_IFMT

/* What lies between the pieces of a file is zeros. */
struct piece {
    uint64_t offset;
    struct cursor bytes;
};

struct tree_entry {
    const char *path; /* as in tree/path.h */
    mode_t type;      /* S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, or one of the two above */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    struct timespec mtime;    /* it may be UTIME_OMIT */
    const char *link;         /* a symlink's text, or the path of a hard link's file, or "" */
    struct cursor attributes; /* for each, a string and a blob */
    uint64_t size;            /* 0 but for a regular file */
    /* Returns 1 with a piece that lasts until the next call, 0 at the end, or -errno. */
    int (*next_piece)(void *source, struct piece *ret, struct error *err);
    void *source;
};

/* The first member of whatever takes entries. It reads each file's pieces to their end. */
struct entry_sink {
    int (*take)(struct entry_sink *sink, const struct tree_entry *entry, struct error *err);
};

/* As next_piece, but it refuses one that starts before *end or passes the file's size. Moves *end on. */
int entry_next_piece(const struct tree_entry *entry, uint64_t *end, struct piece *ret, struct error *err);

/* File capabilities and users' own. Others would speak to the host or to an overlay. */
bool attribute_is_kept(const char *name);
/* Adds the kept ones, in the order of their names. Returns 0 or -errno. */
int attributes_read(int fd, struct buffer *out);
/* Where the filesystem has none at all, these two do nothing. */
int attributes_write(int fd, struct cursor attributes);
int attributes_clear(int fd);
