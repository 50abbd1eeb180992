/* Credentials for registries, from where "docker login" keeps them. */
#pragma once

#include "base/json.h"

/*
 * Returns an object with a login for each registry in that array of images' names that has one. What cannot
 * be read is only warned of, since the images may well be public.
 */
json_t *logins_for(const json_t *images);
