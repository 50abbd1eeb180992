/* The comment lines by which a site's additions to a text are found again. */
#pragma once

#include "base/buffer.h"

#define MARK_PREFIX "# hutch-site: "
/* templates/base/furnish writes these two. */
#define MARK_BEGIN MARK_PREFIX "begin"
#define MARK_END MARK_PREFIX "end"

/* Takes the next line with its end, if it has one. */
bool line_next(struct cursor *text, struct cursor *ret);
bool text_holds(struct cursor text, const char *part);

/* Adds the text without what lies between marks. Returns whether there were any. */
bool marks_strip(struct cursor text, struct buffer *out);
/*
 * The same for pip's and npm's settings, where what was appended needs the marked name of its section, and
 * where those tools drop the comments when they change a value. `ours` is the site's file. Adds nothing if no
 * setting is left.
 */
bool marks_strip_settings(struct cursor text, struct cursor ours, struct buffer *out);
