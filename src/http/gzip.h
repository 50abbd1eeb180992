/* Unpacks gzip one bounded piece at a time, however much it expands. */
#pragma once

#include "http/source.h"

#define ZLIB_CONST
#include <zlib.h>

struct gunzip {
    struct source source;
    struct source *packed;
    z_stream zlib;
    uint8_t *piece;
    bool output_was_full;
    bool at_member_end;
};

void gunzip_init(struct gunzip *gunzip, struct source *packed);
/* Takes a zeroed one too. */
void gunzip_free(struct gunzip *gunzip);
