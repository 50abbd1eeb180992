/* The start line and headers of a request or a response. */
#pragma once

#include "base/buffer.h"

#define HTTP_LENGTH_UNKNOWN (-1)

struct http_head {
    const char *method;   /* requests */
    struct buffer target; /* requests, as sent */
    int status;           /* responses */
    struct buffer reason; /* responses */
    struct buffer fields; /* name, NUL, value, NUL, and so on */
    int64_t body_length;  /* HTTP_LENGTH_UNKNOWN if chunked or ended by a close */
    bool is_http_1_0;
    bool keep_alive;
    bool upgrade;
};

struct http_field {
    const char *name;
    const char *value;
};

void http_head_free(struct http_head *head);

/* Steps through buffer_cursor(&head->fields). */
bool http_next_field(struct cursor *fields, struct http_field *ret);
/* The first value of that header, or NULL. */
const char *http_header(const struct http_head *head, const char *name);
size_t http_header_count(const struct http_head *head, const char *name);
/* Whether the comma-separated values of that header hold the token. */
bool http_header_has_token(const struct http_head *head, const char *name, const char *token);
/* Whether Content-Type names that media type, whatever its parameters. */
bool http_has_media_type(const struct http_head *head, const char *type);

/* Whether it may be part of a method or a header's name. */
bool http_is_token_character(uint8_t c);
/* For headers' names. Many servers take _ for -, so that spelling would slip past a rule. */
bool http_names_are_alike(const char *a, const char *b);

/* Adds a field in the form of http_head.fields. */
void http_add_field(struct buffer *fields, const char *name, const char *value);

/* Adds the text with its control characters as spaces, so that it cannot start another line. */
void http_write_text(struct buffer *out, const char *text);
/* Adds "name: value" and CRLF, in the same way. */
void http_write_field(struct buffer *out, const char *name, const char *value);
