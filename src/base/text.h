#pragma once

#include "base/buffer.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
const char *text_after_nocase(const char *text, const char *prefix);

/* Whether it is that folder or lies below it. "" and "/" hold all. */
bool path_is_within(const char *path, const char *folder);

/* Returns false, leaving `to` empty, if the text does not fit. */
bool text_copy(char *to, size_t size, const char *from);

/* Decimal digits only: no sign, space or overflow. */
bool text_to_u64(struct cursor text, uint64_t *ret);

/* Reads one well-formed UTF-8 character, or consumes nothing. */
bool utf8_next(struct cursor *c, uint32_t *ret);
/* At most that many bytes, and not part of a character. */
struct cursor text_start(struct cursor text, size_t most);
void utf8_add(struct buffer *out, uint32_t code_point);

/* Adds the bytes as one line that is safe on a terminal: control characters and stray bytes are escaped. */
void text_add_printable(struct buffer *out, struct cursor bytes);

/*
 * File names are bytes and JSON is Unicode. A byte that is not UTF-8 travels as the private-use character
 * U+10FE00 + byte, so that every name can be listed and then used.
 */
void text_add_bytes_as_unicode(struct buffer *out, struct cursor bytes);
void text_add_unicode_as_bytes(struct buffer *out, struct cursor text);

/* The same in every process. It is not proof against chosen collisions. */
uint32_t text_hash(const char *text);

/* The number of single-letter edits between two words, ignoring case. For "did you mean". */
size_t text_distance(const char *a, const char *b);

/* Two lower-case digits for each byte, and a NUL. */
void hex_format(struct cursor bytes, char *ret);

/* What ends the lines of a file: a line feed, unless it has only carriage returns. */
char text_line_end(struct cursor text);
