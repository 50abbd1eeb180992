/* The rows of sandboxes that have ended while the database could not be written, as on a full disk. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* As store_delete_sandbox(). If that fails, it is tried again until it works. */
int stale_row_delete(const char *id, bool never_ran, struct error *err);
/* Whether the database still has the receipt of a create that has come to nothing. */
bool stale_row_has_void_receipt(const char *id);
