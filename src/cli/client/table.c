#include "cli/client/table.h"

#include "base/text.h"

#define GAP 2

struct table table_with(const char *const *headings, size_t count)
{
    struct table table = {.column_count = count};

    for (size_t i = 0; i < count; i++)
        table_add(&table, headings[i]);
    return table;
}

void table_free(struct table *table)
{
    buffer_free(&table->cells);
}

void table_add(struct table *table, const char *text)
{
    size_t column = table->cell_count++ % table->column_count;
    size_t start = table->cells.size;

    text_add_printable(&table->cells, cursor_of_string(*text ? text : "-"));
    table->widths[column] = MAX_OF(table->widths[column], table->cells.size - start);
    buffer_add_u8(&table->cells, 0);
}

void table_format(const struct table *table, struct buffer *out)
{
    struct cursor cells = buffer_cursor(&table->cells);
    const char *text;

    for (size_t column = 0; cursor_string(&cells, &text); column = (column + 1) % table->column_count) {
        if (column + 1 < table->column_count)
            buffer_printf(out, "%-*s", (int)table->widths[column] + GAP, text);
        else
            buffer_printf(out, "%s\n", text);
    }
}
