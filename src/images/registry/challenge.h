/* What a registry asks for in WWW-Authenticate (RFC 9110, section 11). */
#pragma once

#include "base/json.h"

/* Returns the parameters of the first challenge in that scheme, by lower-case name, or NULL if there is none.
 */
json_t *challenge_find(struct cursor header, const char *scheme);
