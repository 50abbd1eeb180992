/*
 * A tar archive of images, which may be compressed and so can be read only from front to back. One pass lists
 * it and keeps its JSON in memory; another copies the layers that are wanted. Its names are only ever
 * compared.
 */
#pragma once

#include "images/registry/blob.h"

struct bundle_file {
    char *path;
    char *target; /* the path that it links to, or NULL */
    uint64_t size;
    struct buffer text; /* empty unless it looks like JSON */
    bool wanted;
    /* These are set by bundle_store_wanted(). */
    struct blob blob;
    bool is_compressed;
};

struct bundle {
    const char *path;
    struct bundle_file *files; /* one for each entry */
    size_t count;
};

/* Reads the list. The bundle must be zeroed before, and freed even after a failure. */
int bundle_open(const char *path, uint64_t max_size, struct bundle *bundle, struct error *err);
void bundle_free(struct bundle *bundle);
/* Follows links. Returns NULL if there is no such file. */
struct bundle_file *bundle_find(const struct bundle *bundle, const char *path);

/* Stores each wanted file under its digest, once check() has agreed to it. */
int bundle_store_wanted(struct bundle *bundle, int store_fd,
                        int (*check)(const struct bundle_file *file, void *context, struct error *err),
                        void *context, struct error *err);
