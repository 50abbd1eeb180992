/*
 * In a fleet each entry is a Record by TEAM/NAME, so that no two nodes can give one name away. Its document
 * also has the entry's "id", and under "versions" the description of each that a tag stands for.
 */
#pragma once

#include "template/catalog.h"

/* `stored` has the documents in the state folder: base's, and any from its time as a single server's. */
int catalog_join_fleet(json_t *stored, struct error *err);

/* A copy. With no wait between it and catalog_share(), that fails with -ESTALE if another node came first. */
json_t *catalog_shared_document(const struct catalog_entry *entry);
int catalog_share(const char *id, json_t *document, struct error *err);
int catalog_unshare(const char *id, struct error *err);

/* Takes from the registry the trees that no tag needs, and that no build or move has used for that long. */
void catalog_withdraw_unused(int64_t unused_ms);
