/* Between the catalog's own files. An entry's document is how it is stored, and in a fleet shared. */
#pragma once

#include "template/catalog.h"

/* A change is stored before it is made, so none may come between the two. */
extern struct lock catalog_changing;
/* From the first catalog_apply() to catalog_close(). */
extern bool catalog_is_in_use;

struct catalog_entry *catalog_find_by_id(const char *id);

json_t *catalog_new_document(const char *team, const char *name);
json_t *catalog_encode(const struct catalog_entry *entry);
json_t *catalog_encode_tag(const struct sandbox_template *version, int64_t assigned_at_ms,
                           uint64_t pool_size);
/* To base's document: the warden's tree as the default, unless a build has made another. */
void catalog_add_own_base(json_t *document);

/* Neither waits. The first makes the entry, which may be new, as the document says. */
int catalog_adopt(const char *id, json_t *document, struct error *err);
void catalog_drop(const char *id);
