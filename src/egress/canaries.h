/* Finding planted values in bytes that come in pieces. */
#pragma once

#include "base/json.h"

struct canaries {
    struct buffer needles; /* each a blob, and the text of its rule */
    size_t longest;
};

/* Takes [[RULE, VALUE], ...], which may be NULL. */
void canaries_read(const json_t *list, struct canaries *ret);
void canaries_free(struct canaries *canaries);
/*
 * Adds the text of each rule whose value is there, and a NUL. It finds one as it is, in lower case, escaped
 * for a URL and in base64. `tail` keeps the end of one piece for the next, and may be NULL.
 */
void canaries_find(const struct canaries *canaries, struct buffer *tail, struct cursor piece,
                   struct buffer *out);
