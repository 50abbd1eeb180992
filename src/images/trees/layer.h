/* Reads one stored layer of an image, and verifies it. */
#pragma once

#include "base/json.h"
#include "images/trees/tar.h"

/* `layer` has "digest", "size" and "diff_id". A blob that no longer has its digest is deleted. */
int layer_read(const char *store, const json_t *layer, struct entry_sink *sink, struct tar_losses *losses,
               struct error *err);
