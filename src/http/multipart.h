/* Reads multipart/form-data as it arrives. */
#pragma once

#include "http/source.h"

struct multipart {
    struct source part; /* the bytes of the current part */
    struct source *body;
    struct buffer delimiter;
    struct cursor unread; /* of the body's current piece */
    size_t matched;       /* bytes of the delimiter that ended the last piece */
    bool in_part;
    /* Browsers, Node and curl leave backslashes as they are; Python and Go double them. Only the boundary
     * tells them apart. */
    bool is_web_form;
    struct buffer name;     /* of the current part */
    struct buffer filename; /* whole, slashes included; empty if none */
};

int multipart_init(struct multipart *form, const char *content_type, struct source *body, struct error *err);
/* Takes a zeroed one too. */
void multipart_free(struct multipart *form);
/* Skips what is left of the current part. Returns 1 at the next, 0 after the last, or -errno. */
int multipart_next_part(struct multipart *form, struct error *err);
