/* Small blocking helpers for files and descriptors. All return 0 or -errno unless they say otherwise. */
#pragma once

#include "base/buffer.h"

#include <dirent.h>
#include <sys/types.h>

int fd_write_all(int fd, const void *data, size_t size);
/* Appends up to the end of file; -EFBIG beyond `limit` bytes. */
int fd_read_all(int fd, size_t limit, struct buffer *out);
int fd_set_nonblocking(int fd);
/* Closes every descriptor from 3 up but those listed. */
void fd_close_others(const int *keep, size_t count);

/* Before an exec: makes fds[i] descriptor i, and has the exec close all from `count` up. Overwrites `fds`. */
int fd_arrange(int *fds, int count);
/* A file in memory that holds those bytes, to be read from its start. Returns it or -errno. */
int memory_file(struct cursor content);

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out);
/* Reads a file that holds one decimal number. */
int file_read_u64(int dir_fd, const char *path, uint64_t *ret);
/* One write to a file that exists, as kernel settings need. */
_printf_(3, 4) int file_set(int dir_fd, const char *path, const char *format, ...);
/* It must not exist yet. */
int file_create(int dir_fd, const char *path, struct cursor content, mode_t mode);
/* After a crash or power loss the file holds the old bytes or the new. */
int file_replace(int dir_fd, const char *name, struct cursor content, mode_t mode);

/* Makes the folder and its parents. */
int folder_make(const char *path, mode_t mode);
/* Returns NULL and sets errno on failure. Does not follow a final symlink. */
DIR *folder_open(int dir_fd, const char *path);
/* The next entry other than "." and "..". */
struct dirent *folder_next(DIR *folder);
void folder_close(DIR **folder);
