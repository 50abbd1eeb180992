/* A process that holds random bytes in its memory, and tells a caller on loopback whether they are intact. */
#pragma once

#include <stddef.h>

struct holder {
    char megabytes[24];
    const char *argv[6]; /* exits once the bytes are held, and leaves the process behind */
};

void holder_init(struct holder *holder, size_t megabytes);

/* For `bash -c` in the holder's network namespace. Exits with 0 if it answers and its bytes are intact. */
extern const char holder_check[];
