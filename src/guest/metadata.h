/* A file's metadata: key, NUL, value, NUL, and so on. It is in extended attributes, where the kernel has
 * them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

void metadata_read(const char *path, struct buffer *out);
int metadata_replace(int fd, const char *path, struct cursor metadata, struct error *err);
/* After the file has been moved, or with no `to` removed. */
void metadata_follow(const char *from, const char *to);
