/* Standard error during long work: lines of log, and below them bars that a terminal redraws. */
#pragma once

#include "base/json.h"

struct progress {
    bool is_quiet; /* no bars, in any form */
    bool is_terminal;
    size_t rows_drawn;
    int64_t due_ms;
};

struct progress progress_start(bool is_quiet);
/* Adds `lines`, then shows `items`, which is [{"item", "done", "total"}] in bytes, or NULL for none. */
int progress_show(struct progress *progress, struct cursor lines, const json_t *items, struct error *err);
/* The same for one item. It costs nothing until the next drawing is due. A total of 0 is unknown. */
int progress_show_one(struct progress *progress, const char *item, uint64_t done, uint64_t total,
                      struct error *err);
/* Takes the bars away. */
void progress_clear(struct progress *progress);

/* Adds a program's output as whole lines that are safe for a terminal. */
void progress_add_lines(struct buffer *out, const char *text);
