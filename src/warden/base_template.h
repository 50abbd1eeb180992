#pragma once

#include "warden/site.h"

/* Makes `base` unless it is there. After an interruption it starts again, from the downloads it has. */
int base_template_ensure(const struct site *site, struct error *err);
/* Where mmdebstrap cannot serve, it holds only mount points, and api builds base from an image. */
bool base_template_is_empty(const struct site *site);
uint64_t base_template_size(const struct site *site);
