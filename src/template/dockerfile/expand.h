/* Quotes, escapes and variables in one word. */
#pragma once

#include "base/json.h"

/* Bytes made and steps of matching, for a whole Dockerfile: a few lines can double a value again and again.
 */
#define EXPANSION_BUDGET (16 * MIB)

struct expander {
    const json_t *variables;
    char escape; /* 0: none, and "$1" and "$@" are plain text too */
    bool keeps_quotes;
    bool is_trial; /* the image's own variables are not known yet, so ${NAME?} does not insist */
    size_t *budget;
};

int expand(const struct expander *expander, struct cursor word, struct buffer *out, struct error *err);
/* From a string to a new string. An absent one counts as empty. */
int expand_string(const struct expander *expander, const json_t *word, json_t **ret, struct error *err);
/* For when the budget is spent. */
int expansion_too_large(struct error *err);
