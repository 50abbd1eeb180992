#include "tree/match.h"

#include "base/text.h"

bool has_wildcard(struct cursor name)
{
    for (uint8_t byte; cursor_u8(&name, &byte);) {
        if (byte == '*' || byte == '?' || byte == '[')
            return true;
        if (byte == '\\')
            cursor_skip(&name, 1);
    }
    return false;
}

/* A byte that is not UTF-8 counts as a character beyond Unicode. */
static bool next_character(struct cursor *text, uint32_t *ret)
{
    uint8_t byte;

    if (utf8_next(text, ret))
        return true;
    if (!cursor_u8(text, &byte))
        return false;
    *ret = 0x110000 + byte;
    return true;
}

static bool next_bound(struct cursor *pattern, uint32_t *ret)
{
    bool is_escaped = cursor_accept(pattern, "\\");

    return next_character(pattern, ret) && (is_escaped || (*ret != '-' && *ret != ']'));
}

static bool match_class(struct cursor *pattern, uint32_t character)
{
    bool is_negated = cursor_accept(pattern, "^"), is_in = false;

    do {
        uint32_t low, high;

        if (!next_bound(pattern, &low))
            return false;
        high = low;
        if (cursor_accept(pattern, "-") && !next_bound(pattern, &high))
            return false;
        is_in |= low <= character && character <= high;
    } while (!cursor_accept(pattern, "]"));
    return is_in != is_negated;
}

static bool match_character(struct cursor *pattern, struct cursor *name)
{
    uint32_t character, wanted;

    if (!next_character(name, &character))
        return false;
    if (cursor_accept(pattern, "?"))
        return true;
    if (cursor_accept(pattern, "["))
        return match_class(pattern, character);
    cursor_accept(pattern, "\\");
    return next_character(pattern, &wanted) && wanted == character;
}

/* Only the last star ever needs to take more, so this is never worse than quadratic. */
static bool match_name(struct cursor pattern, struct cursor name)
{
    struct cursor after_star = {0}, untaken = {0};
    uint32_t taken;

    while (pattern.size > 0 || name.size > 0) {
        if (cursor_accept(&pattern, "*")) {
            after_star = pattern;
            untaken = name;
        } else if (!match_character(&pattern, &name)) {
            if (!next_character(&untaken, &taken))
                return false;
            pattern = after_star;
            name = untaken;
        }
    }
    return true;
}

enum match match_path(const char *pattern, const char *path)
{
    struct cursor parts[PATTERN_DEPTH_MAX], rest = cursor_of_string(pattern), name;
    uint64_t reached = 1; /* bit i: the names so far can use up the first i parts */
    size_t count = 0;

    cursor_skip(&rest, 1);
    while (count < ARRAY_SIZE(parts) && cursor_field(&rest, '/', &parts[count]))
        count++;
    if (rest.size > 0)
        return MATCH_NEVER;
    rest = cursor_of_string(path);
    cursor_skip(&rest, 1);
    for (;;) {
        uint64_t next = 0;

        for (size_t i = 0; i < count; i++)
            if (reached >> i & 1 && cursor_equals(parts[i], "**"))
                reached |= 2ULL << i;
        if (!cursor_field(&rest, '/', &name))
            return reached >> count ? MATCH_WHOLE : reached ? MATCH_BENEATH : MATCH_NEVER;
        for (size_t i = 0; i < count; i++)
            if (reached >> i & 1 && match_name(parts[i], name))
                next |= (cursor_equals(parts[i], "**") ? 1ULL : 2ULL) << i;
        reached = next;
    }
}
