#include "template/dockerfile/expand.h"

#include "base/text.h"
#include "template/dockerfile/dockerfile.h"
#include "template/dockerfile/wildcard.h"

#include <ctype.h>

#define NESTING_MAX 16
#define NO_STOP (-1)

struct scan {
    const struct expander *expander;
    struct cursor rest;
    unsigned depth;
    struct error *err;
};

static int read_until(struct scan *s, int stop, bool keeps_escapes, struct buffer *out);

int expansion_too_large(struct error *err)
{
    return error_set(err, -E2BIG,
                     "the variables expand to too much, over %llu MiB: keep large values in files",
                     EXPANSION_BUDGET / MIB);
}

static int add(struct scan *s, struct buffer *out, struct cursor bytes)
{
    if (!budget_spend(s->expander->budget, bytes.size))
        return expansion_too_large(s->err);
    buffer_add_cursor(out, bytes);
    return 0;
}

static bool starts_with_one_of(struct cursor text, const char *set)
{
    uint8_t c;

    return cursor_u8(&text, &c) && c != 0 && strchr(set, c);
}

/* Docker takes letters of any script. Leaving out the blocks of signs and symbols comes close. */
static bool is_name_character(uint32_t c)
{
    if (c < 0x80)
        return isalnum((int)c) || c == '_';
    return c >= 0xC0 && c != 0xD7 && c != 0xF7 && !(c >= 0x2000 && c < 0x3040) &&
           !(c >= 0xFE00 && c <= 0xFF20) && !(c >= 0x1F000 && c < 0x20000);
}

static bool is_shell_parameter(struct cursor text)
{
    return starts_with_one_of(text, "0123456789@*#?-$!");
}

static struct cursor read_name(struct cursor *text)
{
    struct cursor end = *text;
    uint32_t c;

    while (starts_with_one_of(end, "0123456789"))
        cursor_skip(&end, 1);
    if (is_shell_parameter(*text))
        return cursor_take(text, MAX_OF(text->size - end.size, (size_t)1));
    for (struct cursor next = end; utf8_next(&next, &c) && is_name_character(c);)
        end = next;
    return cursor_take(text, text->size - end.size);
}

static const char *look_up(const struct scan *s, struct cursor name)
{
    return json_string_value(json_object_getn(s->expander->variables, (const char *)name.data, name.size));
}

/* ${NAME-word}, ${NAME+word} and ${NAME?word}, each also with a colon. */
static int read_choice(struct scan *s, struct cursor name, struct buffer *out)
{
    _auto_buffer_ struct buffer word = {0};
    const char *value = look_up(s, name);
    bool is_set = cursor_accept(&s->rest, ":") ? value && *value : value != NULL;
    uint8_t sign = 0;

    if (!starts_with_one_of(s->rest, "-+?"))
        return error_set(
            s->err, -EINVAL,
            "${%.*s must go on with }, :-, :+, :?, -, +, ?, #, %% or /: correct it, or escape the $",
            (int)MIN_OF(name.size, (size_t)100), name.data);
    cursor_u8(&s->rest, &sign);

    int r = read_until(s, '}', false, &word);
    if (r < 0)
        return r;
    if (sign == '?' && !is_set && !s->expander->is_trial)
        return error_set(s->err, -EINVAL, "%.*s: %s", (int)MIN_OF(name.size, (size_t)100), name.data,
                         word.size > 0 ? buffer_text(&word) : "it needs a value");
    if (sign == '+')
        return is_set ? add(s, out, buffer_cursor(&word)) : 0;
    return add(s, out, is_set ? cursor_of_string(value) : buffer_cursor(&word));
}

static int read_trim(struct scan *s, struct cursor value, bool is_prefix, struct buffer *out)
{
    _auto_buffer_ struct buffer pattern = {0};
    bool longest = cursor_accept(&s->rest, is_prefix ? "#" : "%");

    int r = read_until(s, '}', true, &pattern);
    if (r < 0)
        return r;
    if (!budget_spend(s->expander->budget, value.size) ||
        !(is_prefix ? wildcard_trim_prefix : wildcard_trim_suffix)(&value, buffer_cursor(&pattern), longest,
                                                                   s->expander->budget))
        return expansion_too_large(s->err);
    return add(s, out, value);
}

static int read_replacement(struct scan *s, struct cursor value, struct buffer *out)
{
    _auto_buffer_ struct buffer pattern = {0}, replacement = {0};
    bool all = cursor_accept(&s->rest, "/");
    int r;

    if ((r = read_until(s, '/', true, &pattern)) < 0 || (r = read_until(s, '}', true, &replacement)) < 0)
        return r;
    if (!budget_spend(s->expander->budget, value.size) ||
        !wildcard_replace(value, buffer_cursor(&pattern), buffer_cursor(&replacement), all, out,
                          s->expander->budget))
        return expansion_too_large(s->err);
    return 0;
}

static int read_braces(struct scan *s, struct buffer *out)
{
    struct cursor name = read_name(&s->rest);
    const char *value = look_up(s, name) ?: "";

    if (name.size == 0)
        return error_set(s->err, -EINVAL, "${ is not followed by a name: add one, or escape the $");
    if (cursor_accept(&s->rest, "}"))
        return add(s, out, cursor_of_string(value));
    if (cursor_accept(&s->rest, "#"))
        return read_trim(s, cursor_of_string(value), true, out);
    if (cursor_accept(&s->rest, "%"))
        return read_trim(s, cursor_of_string(value), false, out);
    if (cursor_accept(&s->rest, "/"))
        return read_replacement(s, cursor_of_string(value), out);
    return read_choice(s, name, out);
}

/* What follows a dollar sign. */
static int read_variable(struct scan *s, struct buffer *out)
{
    if (cursor_accept(&s->rest, "{")) {
        if (++s->depth > NESTING_MAX)
            return error_set(s->err, -EINVAL, "${...} is nested more than %d deep: use several variables",
                             NESTING_MAX);

        int r = read_braces(s, out);
        s->depth--;
        return r;
    }
    if (!s->expander->escape && is_shell_parameter(s->rest))
        return add(s, out, cursor_of_string("$")) ?: add(s, out, cursor_take(&s->rest, 1));

    struct cursor name = read_name(&s->rest);
    return add(s, out, cursor_of_string(name.size > 0 ? look_up(s, name) ?: "" : "$"));
}

static int unclosed(struct scan *s, int closer)
{
    return error_set(s->err, -EINVAL, "a closing %c is missing: add it, or escape what opens it", closer);
}

static int read_double_quoted(struct scan *s, bool keeps_escapes, struct buffer *out)
{
    const char escapable[] = {'"', '$', s->expander->escape, 0};
    int r = 0;

    for (uint8_t c; r == 0 && cursor_u8(&s->rest, &c);) {
        if (c == '"')
            return 0;
        if (c == '$')
            r = read_variable(s, out);
        else if (c != (uint8_t)s->expander->escape || !starts_with_one_of(s->rest, escapable))
            r = add(s, out, cursor_of(&c, 1));
        else
            r = add(s, out, cursor_of(&c, keeps_escapes)) ?: add(s, out, cursor_take(&s->rest, 1));
    }
    return r < 0 ? r : unclosed(s, '"');
}

static int read_until(struct scan *s, int stop, bool keeps_escapes, struct buffer *out)
{
    const struct expander *e = s->expander;
    struct cursor quoted;
    int r = 0;

    for (uint8_t c; r == 0 && cursor_u8(&s->rest, &c);) {
        if (c == stop)
            return 0;
        if (c == '$')
            r = read_variable(s, out);
        else if (c == '"' && !e->keeps_quotes)
            r = read_double_quoted(s, keeps_escapes, out);
        else if (c == '\'' && !e->keeps_quotes)
            r = cursor_until(&s->rest, cursor_of(&c, 1), &quoted) ? add(s, out, quoted) : unclosed(s, c);
        else if (e->escape && c == (uint8_t)e->escape)
            r = add(s, out, cursor_of(&c, keeps_escapes)) ?: add(s, out, cursor_take(&s->rest, 1));
        else
            r = add(s, out, cursor_of(&c, 1));
    }
    return r < 0 || stop == NO_STOP ? r : unclosed(s, stop);
}

int expand(const struct expander *expander, struct cursor word, struct buffer *out, struct error *err)
{
    struct scan s = {.expander = expander, .rest = word, .err = err};

    return read_until(&s, NO_STOP, false, out);
}

int expand_string(const struct expander *expander, const json_t *word, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    int r = expand(expander, cursor_of_string(json_string_value(word) ?: ""), &text, err);
    if (r < 0)
        return r;
    *ret = json_string_nocheck(buffer_text(&text));
    return 0;
}

int expand_variables(const char *text, const json_t *env, struct buffer *out, struct error *err)
{
    size_t budget = MIB;
    struct expander expander = {.variables = env, .keeps_quotes = true, .budget = &budget};

    return expand(&expander, cursor_of_string(text), out, err);
}
