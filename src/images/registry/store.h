/*
 * A store is a flat folder of layers and uploads, which several processes may use at once. A file gets its
 * name only when it is whole, and its time of modification is when it was last used.
 */
#pragma once

#include "images/registry/blob.h"

/* A file on its way in. Unless it is kept, store_draft_drop() removes it. A zeroed one needs no drop. */
struct store_draft {
    int store_fd, fd;
    char name[32];
    uint64_t size;
    uint64_t room; /* what may be written before the free space is looked at again */
};

/* Returns the folder that the order's "store" names. */
int store_open_folder(const json_t *order, struct error *err);
/* Reads all of it. It counts as a use. */
bool store_holds_blob(int store_fd, const struct blob *blob);

/* `expected_size` only lets it fail early if there is no room. */
int store_draft_begin(int store_fd, uint64_t expected_size, struct store_draft *ret, struct error *err);
int store_draft_write(struct store_draft *draft, struct cursor bytes, struct error *err);
int store_draft_keep(struct store_draft *draft, const char *name, struct error *err);
int store_draft_keep_blob(struct store_draft *draft, const struct blob *blob, struct error *err);
void store_draft_drop(struct store_draft *draft);
