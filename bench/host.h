/* What /proc says of the whole machine. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* In bytes. */
struct host_memory {
    double used; /* all that is neither free nor the cached content of files */
    double anonymous;
    double slab;
    double file_cache;
};

int host_memory_read(struct host_memory *ret, struct error *err);
/* One sentence: processor, memory, kernel, cgroups and load. */
void host_describe(struct buffer *out);

/* What follows `key` on the line that starts with it, less the blanks around it. Empty if there is none. */
struct cursor proc_field(const char *text, const char *key);
/* The number that starts that field, or 0. */
uint64_t proc_number(const char *text, const char *key);
