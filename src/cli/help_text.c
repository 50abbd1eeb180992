#include "cli/help_text.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/wait.h>

#define HELP_SIZE_MAX MIB
/* Terms begin before this column, and their texts after it. */
#define TERM_INDENT_MAX 8

/* In a child, since a command may leave anything behind. */
static int capture(const struct subcommand *command, struct buffer *out, struct error *err)
{
    int ends[2], status;

    if (fflush(stdout) != 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int reading = ends[0], writing = ends[1];
    pid_t child = fork();
    if (child < 0)
        return error_errno(err, "start a process");
    if (child == 0) {
        optind = 0;
        _exit(dup2(writing, STDOUT_FILENO) < 0 ||
              command->run(2, (char *[]){(char *)command->name, "--help", NULL}) != 0 || fflush(stdout) != 0);
    }
    close_fd(&writing);

    int r = fd_read_all(reading, HELP_SIZE_MAX, out);
    close_fd(&reading);
    if (waitpid(child, &status, 0) < 0 || status != 0 || r < 0)
        return error_set(err, -EPROTO, "\"hutch %s --help\" failed", command->name);
    return 0;
}

static void extend_text(json_t *part, struct cursor more)
{
    const char *text = json_get_text(part, "text");

    json_object_set_new(part, "text",
                        json_sprintf("%s%s%.*s", text, *text ? " " : "", (int)more.size, more.data));
}

static bool is_in_capitals(struct cursor word)
{
    for (uint8_t c; cursor_u8(&word, &c);)
        if (c >= 'a' && c <= 'z')
            return false;
    return true;
}

/* Two spaces end a term. An option that fills its column has only one, and ends after its value. */
static struct cursor take_term(struct cursor *line)
{
    struct cursor all = *line, rest = *line, word;
    bool has_value = false;

    if (cursor_until(line, cursor_of_string("  "), &word))
        return word;
    while (!has_value && cursor_field(&rest, ' ', &word) && word.size > 0) {
        has_value = word.data[0] != '-';
        if (!has_value || is_in_capitals(word) || rest.size == 0)
            *line = rest;
    }
    return cursor_trim(cursor_take(&all, all.size - line->size));
}

/* Returns the part that the next line may go on with. */
static json_t *add_line(json_t *parts, json_t *open, struct cursor line)
{
    struct cursor text = cursor_trim(line), ignored, gap = text;
    size_t indent = (size_t)(text.data - line.data);
    bool is_in_term = json_object_get(open, "term");

    if (text.size == 0)
        return NULL;
    if (open && (is_in_term ? indent > TERM_INDENT_MAX : indent == 0)) {
        extend_text(open, text);
        return open;
    }

    json_t *part = json_object();
    json_array_append_new(parts, part);
    if (indent > 0 && text.data[0] != '-' && !cursor_until(&gap, cursor_of_string("  "), &ignored)) {
        json_object_set_new(part, "example", json_bytes(text));
        return NULL;
    }
    if (indent > 0)
        json_object_set_new(part, "term", json_bytes(take_term(&text)));
    extend_text(part, cursor_trim(text));
    return part;
}

int help_text_read(const struct subcommand *command, struct help_text *ret, struct error *err)
{
    _auto_(help_text_free) struct help_text help = {json_array(), json_array()};
    _auto_buffer_ struct buffer printed = {0};
    json_t *open = NULL;

    if (capture(command, &printed, err) < 0)
        return err->code;
    for (struct cursor rest = buffer_cursor(&printed), line; cursor_field(&rest, '\n', &line);) {
        struct cursor synopsis = line;

        cursor_accept(&synopsis, "usage:");
        synopsis = cursor_trim(synopsis);
        if (json_array_size(help.parts) == 0 && cursor_accept(&synopsis, "hutch ") &&
            cursor_accept(&synopsis, command->name))
            json_array_append_new(help.synopses, json_bytes(cursor_trim(synopsis)));
        else
            open = add_line(help.parts, open, line);
    }
    if (json_array_size(help.synopses) == 0)
        return error_set(err, -EPROTO, "\"hutch %s --help\" does not begin with its usage", command->name);
    *ret = (struct help_text){take_pointer(&help.synopses), take_pointer(&help.parts)};
    return 0;
}

void help_text_free(struct help_text *help)
{
    json_decref(take_pointer(&help->synopses));
    json_decref(take_pointer(&help->parts));
}
