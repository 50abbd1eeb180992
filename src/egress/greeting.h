/* What the first bytes of a connection say about it. */
#pragma once

#include "base/address.h"
#include "base/cursor.h"

enum protocol {
    PROTOCOL_OTHER,
    PROTOCOL_HTTP,
    PROTOCOL_TLS,
    PROTOCOL_BROKEN_TLS
};

struct greeting {
    enum protocol protocol;
    bool wants_more; /* more bytes could change the verdict */
    bool has_name;
    char name[HOST_SIZE]; /* TLS's server name, or the first Host; empty if that is no host */
};

void greeting_parse(struct cursor bytes, struct greeting *ret);

/* Follows the first line of what was taken for another protocol, in case it ends as an HTTP request's does.
 */
struct first_line {
    enum {
        LINE_NOT_BEGUN,
        LINE_IN_METHOD,
        LINE_AFTER_METHOD,
        LINE_IS_HTTP,
        LINE_IS_OTHER
    } state;
    uint8_t matched;
};

void first_line_follow(struct first_line *line, struct cursor bytes);
