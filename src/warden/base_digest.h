#pragma once

#include "warden/site.h"
#include "wire/warden.h"

/* Of the names, owners, modes and contents of all that `base` holds. Worked out once, and then kept. */
int base_digest(const struct site *site, char ret[BASE_DIGEST_SIZE], struct error *err);
