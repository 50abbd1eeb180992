/* The ways in which Docker cuts a line into words. Each reader returns false when no word is left. */
#pragma once

#include "base/json.h"

struct heredoc_marker {
    struct cursor name; /* still with its quotes */
    bool strips_tabs;
};

struct cursor words_trim(struct cursor text);
/* Up to the next space, whatever the quotes say. */
bool words_next(struct cursor *text, struct cursor *ret);
/* Up to the next space that is neither quoted nor escaped. Quotes and escapes stay. */
bool words_next_quoted(struct cursor *text, char escape, struct cursor *ret);
/* Consumes <<NAME, <<-NAME or 3<<NAME, if that is the next word. */
bool words_next_heredoc(struct cursor *text, struct heredoc_marker *ret);
/* Adds the word without its quotes and escapes. Variables stay. */
void words_unquote(struct cursor word, char escape, struct buffer *out);

/* A new string of bytes that are known to be UTF-8. */
json_t *words_string(struct cursor word);
bool words_equal_nocase(struct cursor word, const char *text);
/* Adds the path without ".", empty parts, a final slash and the ".." that can be resolved. "" becomes ".". */
void words_add_clean_path(struct buffer *out, struct cursor path);

/* For "%.*s" in a message, which a long word must not fill. */
#define SHOWN(word) (int)MIN_OF((word).size, (size_t)100), (const char *)(word).data
