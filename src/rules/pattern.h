/* Patterns, and the one spelling of commands and paths that they are compared with. */
#pragma once

#include "base/buffer.h"

/* `*` stands for any text, and nothing else is special. The time is linear in the text. */
bool pattern_matches(const char *pattern, struct cursor text);

/* With one space for each run of blanks and continued lines. */
void command_add_normal(struct buffer *out, struct cursor command);
/* Takes the next of the commands that a shell would find in it. Quotes are not understood. */
bool command_next_piece(struct cursor *command, struct cursor *ret);

/* Without the keywords, assignments and sudo before its program. */
struct cursor command_without_lead(struct cursor piece);

/* From the root, without ".", ".." and doubled slashes. A closing slash stays. `out` must be empty. */
void path_add_normal(struct buffer *out, struct cursor path);
/* The same, as the most forgiving of web servers would read it. */
void url_path_add_normal(struct buffer *out, struct cursor path);
