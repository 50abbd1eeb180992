/* A Dockerfile's bytes as logical lines: encoding, directives, comments, continuations and heredoc bodies. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct lines {
    struct cursor rest;
    unsigned last;  /* the number of the last line read */
    unsigned start; /* of the logical line, or of what an error is about */
    char escape;
    char line_end;
};

/* Reads the directives at the top. */
int lines_open(struct cursor text, struct lines *ret, struct error *err);
/* Returns 1 with the next instruction in `out`, 0 at the end, or -errno. */
int lines_next(struct lines *lines, struct buffer *out, struct error *err);
/* Adds the lines before the one that says `name`, each ending in a plain newline. */
int lines_read_heredoc(struct lines *lines, const char *name, bool strips_tabs, struct buffer *out,
                       struct error *err);
