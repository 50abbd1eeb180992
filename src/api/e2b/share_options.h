#pragma once

#include "api/e2b/create_options.h"

/* The shares in the metadata, or else those of the order's snapshot. The volumes are read by now. */
int read_shares(struct create_order *order, struct error *err);
