/* Text in aligned columns. */
#pragma once

#include "base/buffer.h"

#define TABLE_COLUMNS_MAX 12

struct table {
    size_t column_count;
    size_t cell_count;
    size_t widths[TABLE_COLUMNS_MAX];
    struct buffer cells; /* each followed by a NUL */
};

/* With its first row. */
struct table table_with(const char *const *headings, size_t count);
void table_free(struct table *table);
/* Fills the next cell, row by row. The text is made safe for a terminal. */
void table_add(struct table *table, const char *text);
void table_format(const struct table *table, struct buffer *out);
