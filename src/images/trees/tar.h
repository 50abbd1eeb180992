/* Makes entries of a tar archive. */
#pragma once

#include "tree/entry.h"

#include <archive.h>

#define TAR_READ_SIZE (256 * KIB)

enum tar_compression {
    TAR_PLAIN,
    TAR_ANY_COMPRESSION,
};

/* What a sandbox cannot have. */
struct tar_losses {
    uint64_t devices, owners;
};

/* A device comes as a deletion, since it still replaces what was there. */
int tar_read(int fd, enum tar_compression compression, struct entry_sink *sink, struct tar_losses *losses,
             struct error *err);
/* By its first header. Leaves the file at its start. */
bool tar_is_archive(int fd);
void tar_tell_losses(const struct tar_losses *losses);

/* With no format yet. NULL if libarchive would have to run another program to decompress. */
struct archive *tar_new_reader(enum tar_compression compression);
void tar_free(struct archive **archive);
/* "cannot <action>: <libarchive's reason>" */
int tar_error(struct archive *archive, const char *action, struct error *err);
