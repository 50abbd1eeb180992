/* The rows of sandboxes that have ended while the database could not be written, as on a full disk. */
#pragma once

#include "store/store.h"

/* Returns whether the row is gone. If not, it is tried again until it is. */
bool stale_row_delete(const struct sandbox_deletion *deletion);
/* Whether the database still has the receipt of a create that has come to nothing. */
bool stale_row_has_void_receipt(const char *id);
