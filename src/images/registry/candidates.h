/* Which of an archive's images is meant. A list of candidates starts as an empty JSON array. */
#pragma once

#include "base/json.h"

/* `id` is the same for the same image, and serves as a name too. `names` may hold what is not a string. */
void candidates_add(json_t *candidates, const char *id, const json_t *names, json_t *entry);
/*
 * Gives the entry of the one image with that name, which may be "" if there is no other, and sets the
 * result's "reference". Entries that have their first name in common are one image for several platforms.
 */
int candidates_choose(const json_t *candidates, const char *name, json_t *result, const json_t **ret,
                      struct error *err);
