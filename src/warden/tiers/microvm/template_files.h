/* A template's files as a machine takes them. The helper makes base's, and a workshop those of any other. */
#pragma once

#include "base/buffer.h"

/* A mount of its read-only disk that is attached nowhere, or -1 with errno set. */
int template_disk_mount(const char *tree);
/* Adds the archive of its site, which follows the initramfs. base's is within that. Returns 0 or -errno. */
int template_site_read(const char *tree, struct buffer *out);
