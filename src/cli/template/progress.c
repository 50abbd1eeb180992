#include "cli/template/progress.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/console.h"

#include <sys/ioctl.h>

#define REDRAW_MS 100
#define FIRST_PLAIN_LINE_MS 1000
#define PLAIN_LINE_MS 5000
#define ITEM_WIDTH 24
#define BAR_WIDTH 24

struct progress progress_start(bool is_quiet)
{
    bool is_terminal = isatty(STDERR_FILENO) && !text_equal(getenv("TERM") ?: "", "dumb");

    return (struct progress){.is_quiet = is_quiet,
                             .is_terminal = is_terminal,
                             .due_ms = clock_monotonic_ms() + (is_terminal ? 0 : FIRST_PLAIN_LINE_MS)};
}

/* In ASCII alone, so that its width is known. */
static void describe(const json_t *item, bool with_bar, struct buffer *out)
{
    uint64_t done = (uint64_t)json_integer_value(json_object_get(item, "done"));
    uint64_t total = (uint64_t)json_integer_value(json_object_get(item, "total"));
    struct cursor name = cursor_of_string(reply_text(item, "item"));
    char size[SIZE_TEXT_SIZE];

    for (uint8_t c; (!with_bar || out->size < ITEM_WIDTH) && cursor_u8(&name, &c);)
        buffer_add_u8(out, c >= ' ' && c <= '~' ? c : '?');
    buffer_printf(out, "%*s", with_bar ? (int)(ITEM_WIDTH - out->size) : 0, with_bar ? "" : ":");
    if (with_bar && total > 0) {
        buffer_add_text(out, " [");
        for (int i = 1; i <= BAR_WIDTH; i++)
            buffer_add_u8(out, (double)done / (double)total * BAR_WIDTH >= i ? '=' : ' ');
        buffer_add_text(out, "]");
    }
    buffer_printf(out, " %s", units_format_size(done, size));
    if (total > 0)
        buffer_printf(out, " of %s", units_format_size(total, size));
}

/* Rows that wrapped or scrolled away could not be taken back, so they are cut to the window. */
static void add_items(struct progress *progress, const json_t *items, struct buffer *out)
{
    struct winsize window;

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col == 0 || window.ws_row == 0)
        window = (struct winsize){.ws_col = 80, .ws_row = 24};
    for (size_t i = 0; i < json_array_size(items) && progress->rows_drawn + 1 < window.ws_row; i++) {
        _auto_buffer_ struct buffer row = {0};

        describe(json_array_get(items, i), progress->is_terminal, &row);
        if (progress->is_terminal) {
            buffer_truncate(&row, window.ws_col - 1U);
            progress->rows_drawn++;
        }
        buffer_printf(out, "%s\n", buffer_text(&row));
    }
}

int progress_show(struct progress *progress, struct cursor lines, const json_t *items, struct error *err)
{
    _auto_buffer_ struct buffer out = {0};
    int64_t now_ms = clock_monotonic_ms();

    if (progress->rows_drawn > 0)
        buffer_printf(&out, "\r\x1B[%zuA\x1B[J", progress->rows_drawn);
    progress->rows_drawn = 0;
    buffer_add_cursor(&out, lines);
    if (!progress->is_quiet && json_array_size(items) > 0 &&
        (progress->is_terminal || now_ms >= progress->due_ms)) {
        add_items(progress, items, &out);
        progress->due_ms = now_ms + (progress->is_terminal ? REDRAW_MS : PLAIN_LINE_MS);
    }
    return console_write(STDERR_FILENO, buffer_cursor(&out), err);
}

int progress_show_one(struct progress *progress, const char *item, uint64_t done, uint64_t total,
                      struct error *err)
{
    if (progress->is_quiet || clock_monotonic_ms() < progress->due_ms)
        return 0;

    _auto_json_ json_t *items = json_pack("[{so sI sI}]", "item", json_text(item), "done", (json_int_t)done,
                                          "total", (json_int_t)total);
    return progress_show(progress, (struct cursor){0}, items, err);
}

void progress_clear(struct progress *progress)
{
    struct error ignored;

    progress_show(progress, (struct cursor){0}, NULL, &ignored);
}

/* Colours and the erasing of a line are so common in build output that escaping them would bury it. */
static bool skip_styling(const char **text)
{
    const char *end = text_after(*text, "\x1B[");

    if (!end)
        return false;
    end += strspn(end, "0123456789;");
    if (*end != 'm' && *end != 'K')
        return false;
    *text = end + 1;
    return true;
}

void progress_add_lines(struct buffer *out, const char *text)
{
    do {
        size_t line_start = out->size;

        while (*text && *text != '\n') {
            if (*text == '\t') {
                buffer_add_u8(out, (uint8_t)*text++);
            } else if (*text == '\r') {
                text += strspn(text, "\r");
                if (*text && *text != '\n') /* It is about to be written over. */
                    buffer_truncate(out, line_start);
            } else if (!skip_styling(&text)) {
                size_t size = 1 + strcspn(text + 1, "\t\r\n\x1B");

                text_add_printable(out, cursor_of(text, size));
                text += size;
            }
        }
        buffer_add_u8(out, '\n');
    } while (*text && *++text);
}
