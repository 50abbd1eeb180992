#include "base/text.h"

#include <ctype.h>
#include <strings.h>

#define ESCAPED_BYTE_BASE 0x10FE00u

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

const char *text_after_nocase(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncasecmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool path_is_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);

    return !*folder || text_equal(folder, "/") || (rest && (!*rest || *rest == '/'));
}

bool text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size);

    if (length == size) {
        to[0] = '\0';
        return false;
    }
    memcpy(to, from, length + 1);
    return true;
}

bool text_to_u64(struct cursor text, uint64_t *ret)
{
    uint64_t value = 0;

    if (text.size == 0)
        return false;
    for (uint8_t digit; cursor_u8(&text, &digit);)
        if (digit < '0' || digit > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit - '0', &value))
            return false;
    *ret = value;
    return true;
}

bool utf8_next(struct cursor *c, uint32_t *ret)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    struct cursor rest = *c;
    uint8_t byte;

    if (!cursor_u8(&rest, &byte) || (byte >= 0x80 && byte < 0xC0) || byte >= 0xF8)
        return false;

    unsigned more = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    uint32_t value = more ? byte & (0x3Fu >> more) : byte;
    for (unsigned i = 0; i < more; i++) {
        if (!cursor_u8(&rest, &byte) || (byte & 0xC0) != 0x80)
            return false;
        value = value << 6 | (byte & 0x3F);
    }
    if (value < smallest[more] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return false;
    *c = rest;
    *ret = value;
    return true;
}

struct cursor text_start(struct cursor text, size_t most)
{
    while (most > 0 && most < text.size && (text.data[most] & 0xC0) == 0x80)
        most--;
    return cursor_take(&text, most);
}

void utf8_add(struct buffer *out, uint32_t code_point)
{
    static const uint8_t lead[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

    buffer_add_u8(out, (uint8_t)(lead[more] | code_point >> (6 * more)));
    while (more-- > 0)
        buffer_add_u8(out, (uint8_t)(0x80 | ((code_point >> (6 * more)) & 0x3F)));
}

static bool moves_or_reorders_text(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

void text_add_printable(struct buffer *out, struct cursor bytes)
{
    for (;;) {
        uint32_t c;
        uint8_t byte;

        if (!utf8_next(&bytes, &c)) {
            if (!cursor_u8(&bytes, &byte))
                return;
            buffer_printf(out, "\\x%02x", byte);
        } else if (c == '\n') {
            buffer_add_text(out, "\\n");
        } else if (moves_or_reorders_text(c)) {
            buffer_printf(out, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
        } else {
            utf8_add(out, c);
        }
    }
}

static bool is_escaped_byte(uint32_t c)
{
    return c >= ESCAPED_BYTE_BASE + 0x80 && c <= ESCAPED_BYTE_BASE + 0xFF;
}

void text_add_bytes_as_unicode(struct buffer *out, struct cursor bytes)
{
    for (;;) {
        struct cursor rest = bytes;
        uint32_t c;
        uint8_t byte;

        /* A real character of the escape range is itself escaped, which keeps the mapping one to one. */
        if (utf8_next(&rest, &c) && !is_escaped_byte(c)) {
            utf8_add(out, c);
            bytes = rest;
        } else if (cursor_u8(&bytes, &byte)) {
            utf8_add(out, ESCAPED_BYTE_BASE + byte);
        } else {
            return;
        }
    }
}

void text_add_unicode_as_bytes(struct buffer *out, struct cursor text)
{
    while (text.size > 0) {
        uint32_t c;

        if (!utf8_next(&text, &c))
            buffer_add_cursor(out, cursor_take(&text, 1));
        else if (is_escaped_byte(c))
            buffer_add_u8(out, (uint8_t)(c - ESCAPED_BYTE_BASE));
        else
            utf8_add(out, c);
    }
}

uint32_t text_hash(const char *text)
{
    uint32_t hash = 2166136261; /* FNV-1a */

    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619;
    return hash;
}

size_t text_distance(const char *a, const char *b)
{
    size_t row[65];
    size_t length = strnlen(b, ARRAY_SIZE(row) - 1);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    /* So much longer a word is like none, and the rest of it would only take time. */
    for (; *a && row[0] < 2 * ARRAY_SIZE(row); a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)*a) != tolower((uint8_t)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN_OF(replaced, MIN_OF(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void hex_format(struct cursor bytes, char *ret)
{
    for (uint8_t byte; cursor_u8(&bytes, &byte);) {
        *ret++ = "0123456789abcdef"[byte >> 4];
        *ret++ = "0123456789abcdef"[byte & 0xF];
    }
    *ret = '\0';
}

char text_line_end(struct cursor text)
{
    return text.size > 0 && !memchr(text.data, '\n', text.size) ? '\r' : '\n';
}
