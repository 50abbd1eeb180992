#include "template/dockerfile/ignore.h"

#include "base/memory.h"
#include "base/text.h"
#include "template/dockerfile/words.h"

#include <limits.h>

#define STARS_MAX 32 /* each is a level of recursion */

struct attempt {
    struct cursor pattern, path;
    bool *failed; /* by the sizes of what is left of the two, so that no pair is tried twice */
};

static uint32_t next_character(struct cursor *text)
{
    uint8_t stray = 0;
    uint32_t c;

    if (utf8_next(text, &c))
        return c;
    return cursor_u8(text, &stray) ? 0x110000U + stray : 0;
}

/* Returns 0 if there is none, or it would need an escape. */
static uint32_t next_in_class(struct cursor *pattern)
{
    uint32_t c = next_character(pattern);

    if (c == '\\')
        return next_character(pattern);
    return c == '-' || c == ']' ? 0 : c;
}

/* Reads what follows a "[". Returns whether `c` is in the class, or -EINVAL. */
static int read_class(struct cursor *pattern, uint32_t c)
{
    bool is_negated = cursor_accept(pattern, "^"), found = false;

    do {
        uint32_t low = next_in_class(pattern),
                 high = cursor_accept(pattern, "-") ? next_in_class(pattern) : low;

        if (low == 0 || high < low)
            return -EINVAL;
        found |= c >= low && c <= high;
    } while (!cursor_accept(pattern, "]"));
    return found != is_negated;
}

/* Reads an item that stands for one character. Returns whether `c` fits it, or -EINVAL. */
static int read_item(struct cursor *pattern, uint32_t c)
{
    uint32_t wanted = next_character(pattern);

    if (wanted == '?')
        return c != '/';
    if (wanted == '[')
        return read_class(pattern, c);
    if (wanted == '\\')
        wanted = next_character(pattern);
    return wanted == 0 ? -EINVAL : c == wanted;
}

static bool match_rest(struct attempt *a, struct cursor pattern, struct cursor path);

/* `pattern` is what follows a star. */
static bool match_star(struct attempt *a, struct cursor pattern, struct cursor path)
{
    bool is_first = pattern.size + 1 == a->pattern.size, is_double = cursor_accept(&pattern, "*");
    bool has_slash = is_double && cursor_accept(&pattern, "/");
    /* Two stars stand for whole folders, except before a plain ending, as in "**.log". */
    bool is_suffix = is_first && !has_slash && !strpbrk((const char *)pattern.data, "*?[]\\");

    if (is_double && pattern.size == 0)
        return true;
    for (uint32_t c = 0;;) {
        if ((!is_double || is_suffix || c == 0 || c == '/') && match_rest(a, pattern, path))
            return true;
        if ((c = next_character(&path)) == 0 || (c == '/' && !is_double))
            return false;
    }
}

static bool match_rest(struct attempt *a, struct cursor pattern, struct cursor path)
{
    while (!cursor_accept(&pattern, "*")) {
        if (pattern.size == 0)
            return path.size == 0 || cursor_accept(&path, "/");
        if (path.size == 0 || read_item(&pattern, next_character(&path)) != 1)
            return false;
    }
    if (!a->failed)
        a->failed = xcalloc(a->pattern.size, a->path.size + 1);

    bool *failed = &a->failed[pattern.size * (a->path.size + 1) + path.size];
    if (!*failed && match_star(a, pattern, path))
        return true;
    *failed = true;
    return false;
}

/* Whether the pattern matches the path or a folder above it. */
static bool matches(const char *pattern, const char *path)
{
    struct attempt a = {.pattern = cursor_of_string(pattern), .path = cursor_of_string(path)};
    bool found = match_rest(&a, a.pattern, a.path);

    free(a.failed);
    return found;
}

static int add_rule(struct cursor line, json_t *rules, struct error *err)
{
    _auto_buffer_ struct buffer pattern = {0};
    bool is_exception = cursor_accept(&line, "!");
    size_t stars = 0;

    line = words_trim(line);
    if (line.size == 0)
        return error_set(err, -EINVAL, "\"!\" needs a pattern after it");
    words_add_clean_path(&pattern, line);
    if (pattern.size > 1 && *buffer_text(&pattern) == '/')
        buffer_drop_front(&pattern, 1);
    for (struct cursor rest = buffer_cursor(&pattern); rest.size > 0;) {
        if (cursor_accept(&rest, "*"))
            stars++;
        else if (read_item(&rest, 0) < 0)
            return error_set(err, -EINVAL, "%.*s is not a valid pattern: put a \\ before a plain [ or \\",
                             SHOWN(line));
    }
    if (stars > STARS_MAX || pattern.size >= PATH_MAX)
        return error_set(err, -EINVAL, "the pattern has more than %d stars or %d bytes: shorten it",
                         STARS_MAX, PATH_MAX - 1);
    json_array_append_new(
        rules, json_pack("{so sb}", "pattern", words_string(buffer_cursor(&pattern)), "keeps", is_exception));
    return 0;
}

int ignore_parse(struct cursor text, json_t **ret_rules, struct error *err)
{
    _auto_json_ json_t *rules = json_array();
    char line_end = text_line_end(text);
    unsigned number = 1;

    if (text.size > 0 && memchr(text.data, 0, text.size))
        return error_set(err, -EINVAL, "it is UTF-16, or has a NUL byte: save it as UTF-8");
    cursor_accept(&text, "\xEF\xBB\xBF");
    for (struct cursor line; cursor_field(&text, line_end, &line); number++) {
        if (!cursor_accept(&line, "#") && words_trim(line).size > 0 &&
            add_rule(words_trim(line), rules, err) < 0) {
            error_prepend(err, "line %u", number);
            return err->code;
        }
    }
    *ret_rules = take_pointer(&rules);
    return 0;
}

static const char *pattern_of(const json_t *rule)
{
    return json_string_value(json_object_get(rule, "pattern"));
}

static bool keeps(const json_t *rule)
{
    return json_is_true(json_object_get(rule, "keeps"));
}

bool ignore_excludes(const json_t *rules, const char *path)
{
    for (size_t i = json_array_size(rules); i-- > 0;)
        if (matches(pattern_of(json_array_get(rules, i)), path))
            return !keeps(json_array_get(rules, i));
    return false;
}

bool ignore_has_exception_in(const json_t *rules, const char *folder)
{
    _auto_free_ char *inside = xasprintf("%s/", folder);

    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *pattern = pattern_of(json_array_get(rules, i));
        size_t plain = strcspn(pattern, "*?[\\");

        if (keeps(json_array_get(rules, i)) &&
            strncmp(pattern, inside, pattern[plain] ? MIN_OF(plain, strlen(inside)) : strlen(inside)) == 0)
            return true;
    }
    return false;
}
