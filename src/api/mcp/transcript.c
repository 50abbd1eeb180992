#include "api/mcp/transcript.h"

#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define END_SIZE (512 * KIB) /* kept of the start, and at least as much of the end */
#define ESCAPE_SIZE 4
#define UTF8_SIZE_MAX 4

void transcript_add(struct transcript *transcript, struct cursor bytes)
{
    struct buffer *kept = &transcript->kept;

    buffer_add_cursor(kept, bytes);
    if (kept->size <= 3 * END_SIZE)
        return;
    transcript->dropped += kept->size - 2 * END_SIZE;
    memmove(kept->data + END_SIZE, kept->data + kept->size - END_SIZE, END_SIZE);
    buffer_truncate(kept, 2 * END_SIZE);
}

uint64_t transcript_size(const struct transcript *transcript)
{
    return transcript->kept.size + transcript->dropped;
}

/* What follows `*offset` without a gap. An offset among the dropped bytes is moved past them. */
static struct cursor bytes_from(const struct transcript *transcript, uint64_t *offset)
{
    struct cursor bytes = buffer_cursor(&transcript->kept);

    *offset = MIN_OF(*offset, transcript_size(transcript));
    if (transcript->dropped > 0 && *offset < END_SIZE) {
        bytes = cursor_take(&bytes, END_SIZE);
        cursor_skip(&bytes, *offset);
    } else {
        *offset = MAX_OF(*offset, transcript->dropped > 0 ? END_SIZE + transcript->dropped : 0);
        cursor_skip(&bytes, *offset - transcript->dropped);
    }
    return bytes;
}

void readable_add(struct buffer *out, struct cursor *bytes, size_t room)
{
    for (size_t end = out->size + room; bytes->size > 0;) {
        struct cursor rest = *bytes;
        uint32_t c;
        uint8_t byte;
        bool is_text =
            utf8_next(&rest, &c) && ((c >= ' ' && c != 0x7f) || c == '\t' || c == '\n' || c == '\r');
        size_t size = bytes->size - rest.size;

        if (out->size + (is_text ? size : ESCAPE_SIZE) > end)
            return;
        if (is_text)
            buffer_add_cursor(out, cursor_take(bytes, size));
        else if (cursor_u8(bytes, &byte))
            buffer_printf(out, "\\x%02x", byte);
    }
}

void remark_add(struct buffer *out, const char *format, ...)
{
    char text[4 * ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_add_text(out, out->size > 0 && out->data[out->size - 1] != '\n' ? "\n[" : "[");
    readable_add(out, (struct cursor[]){cursor_of_string(text)}, sizeof text);
    buffer_add_text(out, "]\n");
}

/* Returns the offset after what it added. */
static uint64_t add_from(const struct transcript *transcript, uint64_t offset, size_t room,
                         struct buffer *out)
{
    uint64_t start = offset;
    struct cursor all = bytes_from(transcript, &start), rest = all;

    if (start > offset)
        remark_add(out, "bytes %" PRIu64 " to %" PRIu64 " were not kept: send output this large to a file",
                   offset, start);
    readable_add(out, &rest, room);
    return start + (all.size - rest.size);
}

/* Returns the offset of what it added. */
static uint64_t add_end(const struct transcript *transcript, uint64_t not_before, size_t room,
                        struct buffer *out)
{
    uint64_t size = transcript_size(transcript);

    /* Escapes make text longer than its bytes. */
    for (uint64_t length = MIN_OF(room, size - not_before);; length = length * 3 / 4) {
        uint64_t start = size - length;
        struct cursor bytes = bytes_from(transcript, &start);

        for (int i = 1; i < UTF8_SIZE_MAX && bytes.size > 0 && (bytes.data[0] & 0xc0) == 0x80; i++)
            start += cursor_skip(&bytes, 1);
        buffer_truncate(out, 0);
        readable_add(out, &bytes, room);
        if (bytes.size == 0)
            return start;
    }
}

void transcript_show_ends(const struct transcript *transcript, uint64_t offset, const char *job,
                          struct buffer *out)
{
    _auto_buffer_ struct buffer end = {0};
    size_t before = out->size;

    if (add_from(transcript, offset, PAGE_SIZE_MAX, out) == transcript_size(transcript))
        return;
    buffer_truncate(out, before);

    uint64_t cut_from = add_from(transcript, offset, PAGE_SIZE_MAX / 2, out),
             cut_to = add_end(transcript, cut_from, PAGE_SIZE_MAX / 2, &end);
    remark_add(out,
               "%" PRIu64 " of %" PRIu64 " bytes are left out here: get_output with job=\"%s\" and "
               "offset=%" PRIu64 " reads on",
               cut_to - cut_from, transcript_size(transcript), job, cut_from);
    buffer_add_cursor(out, buffer_cursor(&end));
}

void transcript_show_page(const struct transcript *transcript, uint64_t offset, const char *job,
                          struct buffer *out)
{
    uint64_t next = add_from(transcript, offset, PAGE_SIZE_MAX, out);

    if (next < transcript_size(transcript))
        remark_add(out,
                   "%" PRIu64 " bytes follow: get_output with job=\"%s\" and offset=%" PRIu64 " reads on",
                   transcript_size(transcript) - next, job, next);
}
