/* E2B's `network` object, between its form in the API and the one that is stored. */
#pragma once

#include "api/request.h"

/* Of a create. Needs options->metadata. */
int read_network(const struct request *request, struct sandbox_options *options, struct error *err);
/* Returns a reference, without what must not be shown. */
json_t *describe_network(const struct sandbox_options *options);
