/* apt's sources, in both formats: from the distribution's own hosts to this host's mirrors, and back. */
#pragma once

#include "base/json.h"

/* The paths of a tree's files of sources. */
json_t *sources_list(int tree);

/*
 * `mirrors` is the site's file of "ARCHIVE URL" lines. Adds the text with those mirrors, each after a mark
 * that says what it stands for, and returns whether it differs. `originals` is an object that learns the
 * same.
 */
bool sources_redirect(struct cursor text, struct cursor mirrors, json_t *originals, struct buffer *out);
/* The inverse. `originals` learns from the marks, and serves where they are lost. */
bool sources_restore(struct cursor text, json_t *originals, struct buffer *out);

/* Whether apt gives that name to a list which it has from one of the mirrors in `originals`. */
bool sources_own_list(json_t *originals, const char *name);
