/* E2B's header rules: {HOST: [{transform: {headers: {NAME: VALUE}}}]}. */
#pragma once

#include "base/hosts.h"
#include "base/json.h"

/* The start of a reference that only a sandbox which knows it can use. */
#define RANDOMIZED_REFERENCE "v2."

struct rules {
    struct hosts hosts;
    json_t *headers; /* an array with an object for each of those */
};

int rules_read(const json_t *network, struct rules *ret, struct error *err);
void rules_free(struct rules *rules);
/* The headers of the rule that fits best, or NULL. */
json_t *rules_find(const struct rules *rules, const struct attempt *attempt);

/* Takes the text up to and including the next ${e2b.secrets.REFERENCE}. At the end, `value` is what is left.
 */
bool next_secret_reference(struct cursor *value, struct cursor *ret_before, struct cursor *ret_reference);
bool has_randomized_reference(const char *value);
