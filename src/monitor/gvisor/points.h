/* The messages of gVisor's trace points: a small header, and protobuf. It does no I/O. */
#pragma once

#include "wire/execution.h"

struct point {
    enum {
        POINT_OTHER,
        POINT_PROGRAM,  /* with `execution` */
        POINT_EXECUTED, /* an execve has succeeded */
    } kind;
    uint32_t dropped; /* all so far that gVisor could not send */
    struct execution execution;
    struct buffer program, arguments;
};

/* Fills a zeroed point. Of a message that was cut short, it gives what is there. */
bool point_parse(struct cursor message, struct point *ret);
void point_free(struct point *point);
