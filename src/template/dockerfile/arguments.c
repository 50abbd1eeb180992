#include "template/dockerfile/arguments.h"

#include "template/dockerfile/words.h"

static void add_word(struct instruction *in, struct cursor word)
{
    json_array_append_new(in->words, words_string(word));
}

/* Returns 1 if the text was a JSON array. As in Docker, whatever is not JSON is the other form. */
static int read_json(struct cursor text, struct instruction *in, struct error *err)
{
    _auto_json_ json_t *array = NULL;
    struct cursor start = text;
    struct error ignored;

    if (!cursor_accept(&start, "[") || json_parse(text, &array, &ignored) < 0)
        return 0;
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_is_string(json_array_get(array, i)))
            return error_set(err, -EINVAL, "item %zu of the array is not a string: put it in double quotes",
                             i + 1);
    json_array_extend(in->words, array);
    in->is_json = true;
    return 1;
}

/* Adds it to `heredocs`, from where *ret is borrowed. */
static int read_heredoc(struct cursor raw_name, bool strips_tabs, struct lines *lines, struct instruction *in,
                        json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer name = {0}, content = {0};
    bool is_quoted = memchr(raw_name.data, '"', raw_name.size) || memchr(raw_name.data, '\'', raw_name.size);

    words_unquote(raw_name, '\\', &name);

    int r = lines_read_heredoc(lines, buffer_text(&name), strips_tabs, &content, err);
    if (r < 0)
        return r;
    *ret = json_pack("{so so sb}", "name", words_string(buffer_cursor(&name)), "content",
                     words_string(buffer_cursor(&content)), "expands", !is_quoted);
    json_array_append_new(in->heredocs, *ret);
    return 0;
}

int arguments_whole(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    if (text.size > 0)
        add_word(in, text);
    return 0;
}

int arguments_list(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    for (struct cursor word; words_next(&text, &word);)
        add_word(in, word);
    return 0;
}

int arguments_command(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    int r = read_json(text, in, err);

    return r != 0 ? MIN_OF(r, 0) : arguments_whole(text, lines, in, err);
}

static bool contains(struct cursor word, const char *part)
{
    return memmem(word.data, word.size, part, strlen(part)) != NULL;
}

int arguments_run(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    _auto_buffer_ struct buffer command = {0};
    struct heredoc_marker marker;
    bool in_arithmetic = false; /* where << is a shift */
    size_t word_count = 0;
    json_t *heredoc = NULL;

    int r = read_json(text, in, err);
    if (r != 0 || text.size == 0)
        return MIN_OF(r, 0);

    buffer_add_cursor(&command, text);
    for (struct cursor word; text.size > 0; word_count++) {
        if (!in_arithmetic && words_next_heredoc(&text, &marker)) {
            if ((r = read_heredoc(marker.name, marker.strips_tabs, lines, in, &heredoc, err)) < 0)
                return r;
            buffer_printf(&command, "\n%s%s", json_string_value(json_object_get(heredoc, "content")),
                          json_string_value(json_object_get(heredoc, "name")));
        } else if (words_next_quoted(&text, '\\', &word)) {
            in_arithmetic = (in_arithmetic || contains(word, "$((") || cursor_equals(word, "((")) &&
                            !contains(word, "))");
        }
    }
    in->is_script = heredoc && word_count == 1;
    if (in->is_script)
        json_array_append(in->words, json_object_get(heredoc, "content"));
    else
        add_word(in, buffer_cursor(&command));
    return 0;
}

int arguments_paths(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    struct heredoc_marker marker;
    json_t *heredoc;

    int r = read_json(text, in, err);
    if (r != 0)
        return MIN_OF(r, 0);
    for (struct cursor word; text.size > 0;) {
        if (words_next_heredoc(&text, &marker)) {
            if (text.size == 0)
                return error_set(err, -EINVAL, "a heredoc cannot be the destination: add a path after it");
            if ((r = read_heredoc(marker.name, marker.strips_tabs, lines, in, &heredoc, err)) < 0)
                return r;
            json_array_append(in->words, heredoc);
        } else if (words_next(&text, &word)) {
            add_word(in, word);
        }
    }
    return 0;
}

static int read_pairs(struct cursor text, char escape, bool needs_values, struct instruction *in,
                      struct error *err)
{
    for (struct cursor word, name; words_next_quoted(&text, escape, &word);) {
        if (cursor_until(&word, cursor_of_string("="), &name)) {
            if (name.size == 0)
                return error_set(err, -EINVAL, "=%.*s has no name: write NAME=VALUE, without spaces",
                                 SHOWN(word));
            add_word(in, name);
            add_word(in, word);
        } else if (needs_values) {
            return error_set(err, -EINVAL, "%.*s is not NAME=VALUE: put a value that has spaces in quotes",
                             SHOWN(word));
        } else {
            add_word(in, word);
            json_array_append_new(in->words, json_null());
        }
    }
    return 0;
}

int arguments_pairs(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    struct cursor rest = text, name;

    if (!words_next_quoted(&rest, lines->escape, &name) || contains(name, "="))
        return read_pairs(text, lines->escape, true, in, err);

    /* The older form: one name, and the rest of the line as its value. */
    words_next(&text, &name);
    if (text.size == 0)
        return error_set(err, -EINVAL, "%.*s has no value: write NAME=VALUE", SHOWN(name));
    add_word(in, name);
    add_word(in, words_trim(text));
    return 0;
}

int arguments_declarations(struct cursor text, struct lines *lines, struct instruction *in, struct error *err)
{
    return read_pairs(text, lines->escape, false, in, err);
}
