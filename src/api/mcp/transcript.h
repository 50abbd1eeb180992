/* A job's output: its start and its end in bounded memory, and pages of it that a model can read. */
#pragma once

#include "base/buffer.h"

/* About 6,000 tokens. Common clients cut or refuse a result at not much more. */
#define PAGE_SIZE_MAX 24000

struct transcript {
    struct buffer kept;
    uint64_t dropped; /* from the middle */
};

void transcript_add(struct transcript *transcript, struct cursor bytes);
uint64_t transcript_size(const struct transcript *transcript);

/* Adds all from `offset` on, or if that is more than a page its start and its end. `job` is named as the way
 * to the rest. */
void transcript_show_ends(const struct transcript *transcript, uint64_t offset, const char *job,
                          struct buffer *out);
/* Adds the page that starts at `offset`, and where the next does. */
void transcript_show_page(const struct transcript *transcript, uint64_t offset, const char *job,
                          struct buffer *out);

/*
 * Consumes bytes while their text fits in `room`. Control characters other than tabs and line ends, and bytes
 * that are not UTF-8, are written as \xNN.
 */
void readable_add(struct buffer *out, struct cursor *bytes, size_t room);
/* Adds a line in square brackets: hutch's own words, beside the sandbox's. */
_printf_(2, 3) void remark_add(struct buffer *out, const char *format, ...);
