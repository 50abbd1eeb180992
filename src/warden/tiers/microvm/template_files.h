/* A template's files as a machine takes them. The helper makes base's, and a workshop those of any other. */
#pragma once

#include "base/buffer.h"

/* Its read-only disk, or the file `own` if that exists. Both return -1 with errno set on failure. */
int template_disk_open(const char *tree, const char *own);
/* A mount of the same that is attached nowhere. */
int template_disk_mount(const char *tree, const char *own);
/* Adds the archive of its site, which follows the initramfs. base's is within that. Returns 0 or -errno. */
int template_site_read(const char *tree, struct buffer *out);
