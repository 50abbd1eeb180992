/* A folder of saved memory. */
#pragma once

#include "base/json.h"

#define IMAGES_MANIFEST "hutch.json"

/* Takes the files over for root, lets any sandbox that is given the folder read them, and adds the manifest.
 * Takes the reference. */
int images_finish(const char *folder, json_t *details, struct error *err);
int images_read_details(const char *folder, json_t **ret, struct error *err);
