#include "template/dockerfile/instruction.h"

#include "base/text.h"
#include "template/dockerfile/arguments.h"
#include "template/dockerfile/words.h"

#define SHOWN_SIZE_MAX 1000

static const struct form {
    const char *name;
    arguments_reader *read; /* NULL: not supported */
    size_t least_words;
    const char *help; /* what it needs, or what to do without it */
    const char *flags;
} forms[] = {
    [KEYWORD_ADD] = {"ADD", arguments_paths, 2, "a source and a destination", "chown chmod link"},
    [KEYWORD_ARG] = {"ARG", arguments_declarations, 1, "a name", ""},
    [KEYWORD_CMD] = {"CMD", arguments_command, 0, "", ""},
    [KEYWORD_COPY] = {"COPY", arguments_paths, 2, "a source and a destination", "from chown chmod link"},
    [KEYWORD_ENTRYPOINT] = {"ENTRYPOINT", arguments_command, 0, "", ""},
    [KEYWORD_ENV] = {"ENV", arguments_pairs, 1, "NAME=VALUE", ""},
    [KEYWORD_EXPOSE] = {"EXPOSE", arguments_list, 1, "a port", ""},
    [KEYWORD_FROM] = {"FROM", arguments_list, 1, "an image or a template", "platform"},
    [KEYWORD_HEALTHCHECK] = {"HEALTHCHECK", NULL, 0, "remove it, and give the template a ready command", ""},
    [KEYWORD_LABEL] = {"LABEL", arguments_pairs, 1, "NAME=VALUE", ""},
    [KEYWORD_MAINTAINER] = {"MAINTAINER", arguments_whole, 1, "a name", ""},
    [KEYWORD_ONBUILD] = {"ONBUILD", NULL, 0,
                         "put its instruction into the Dockerfiles that start from this one", ""},
    [KEYWORD_RUN] = {"RUN", arguments_run, 1, "a command", ""},
    [KEYWORD_SHELL] = {"SHELL", arguments_command, 1, "a JSON array, such as [\"/bin/bash\", \"-c\"]", ""},
    [KEYWORD_STOPSIGNAL] = {"STOPSIGNAL", NULL, 0, "remove it, since a sandbox is ended as a whole", ""},
    [KEYWORD_USER] = {"USER", arguments_whole, 1, "a name or a number", ""},
    [KEYWORD_VOLUME] = {"VOLUME", NULL, 0, "remove it, and mount a volume when the sandbox is created", ""},
    [KEYWORD_WORKDIR] = {"WORKDIR", arguments_whole, 1, "a path", ""},
};

static const struct {
    const char *flag, *cure;
} cures[] = {
    {"mount", "remove it, and COPY what the step needs"},
    {"network", "remove it, since the server's build.egress says what a step may reach"},
    {"security", "remove it, since every step runs in a sandbox"},
    {"exclude", "list the files in .dockerignore"},
    {"parents", "give each folder a COPY of its own"},
    {"checksum", "download and check the file in a RUN"},
    {"keep-git-dir", "clone the repository in a RUN"},
    {"unpack", "remove it: ADD unpacks an archive, and COPY does not"},
};

static int find_keyword(struct cursor word, enum keyword *ret, struct error *err)
{
    _auto_buffer_ struct buffer name = {0};
    const struct form *nearest = forms;

    buffer_printf(&name, "%.*s", SHOWN(word));
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if (words_equal_nocase(word, forms[i].name)) {
            *ret = (enum keyword)i;
            return 0;
        }
        if (text_distance(buffer_text(&name), forms[i].name) <
            text_distance(buffer_text(&name), nearest->name))
            nearest = &forms[i];
    }
    if (text_distance(buffer_text(&name), nearest->name) > MIN_OF(word.size / 2, (size_t)2))
        return error_set(err, -EINVAL,
                         "unknown instruction %s: if it continues the line before, end that with \\",
                         buffer_text(&name));
    return error_set(err, -EINVAL, "unknown instruction %s: the nearest is %s", buffer_text(&name),
                     nearest->name);
}

static int check_flag(const struct form *form, struct cursor name, struct error *err)
{
    const char *cure = "remove it, or correct its name";

    for (struct cursor rest = cursor_of_string(form->flags), known; words_next(&rest, &known);)
        if (known.size == name.size && memcmp(known.data, name.data, name.size) == 0)
            return 0;
    for (size_t i = 0; i < ARRAY_SIZE(cures); i++)
        if (cursor_equals(name, cures[i].flag))
            cure = cures[i].cure;
    return error_set(err, -EINVAL, "%s --%.*s is not supported: %s", form->name, SHOWN(name), cure);
}

static int add_flag(struct cursor value, struct instruction *in, struct error *err)
{
    struct cursor name;
    bool has_value = cursor_until(&value, cursor_of_string("="), &name);

    if (!has_value)
        name = cursor_take(&value, value.size);

    int r = check_flag(&forms[in->keyword], name, err);
    if (r < 0)
        return r;
    if (json_object_getn(in->flags, (const char *)name.data, name.size))
        return error_set(err, -EINVAL, "--%.*s is given twice: keep one", SHOWN(name));
    if (!cursor_equals(name, "link") && !has_value)
        return error_set(err, -EINVAL, "--%.*s has no value: write --%.*s=VALUE", SHOWN(name), SHOWN(name));
    if (cursor_equals(name, "link") && has_value && !words_equal_nocase(value, "true") &&
        !words_equal_nocase(value, "false"))
        return error_set(err, -EINVAL, "--link takes true or false, not \"%.*s\"", SHOWN(value));
    json_object_setn_new(in->flags, (const char *)name.data, name.size, words_string(value));
    return 0;
}

static int read_flags(struct cursor *text, char escape, struct instruction *in, struct error *err)
{
    for (struct cursor rest = *text, word;
         words_next_quoted(&rest, escape, &word) && cursor_accept(&word, "--");) {
        _auto_buffer_ struct buffer flag = {0};

        *text = rest;
        if (word.size == 0)
            break;
        words_unquote(word, escape, &flag);

        int r = add_flag(buffer_cursor(&flag), in, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Adds the words, each after one space, until the text is long enough. */
static void show_words(struct buffer *out, struct cursor text, const char *before)
{
    for (struct cursor word; words_next(&text, &word); before = " ") {
        buffer_add_text(out, before);
        while (word.size > 0 && out->size < SHOWN_SIZE_MAX) {
            struct cursor rest = word;
            uint32_t c;

            utf8_next(&rest, &c);
            text_add_printable(out, cursor_take(&word, MAX_OF(word.size - rest.size, (size_t)1)));
        }
        if (word.size > 0) {
            buffer_add_text(out, "...");
            return;
        }
    }
}

static void show(struct instruction *in, struct cursor arguments)
{
    buffer_add_text(&in->text, forms[in->keyword].name);
    show_words(&in->text, arguments, " ");
    if (!in->is_script)
        return;

    /* "RUN <<EOF" alone would say nothing. */
    struct cursor body = words_trim(cursor_of_string(instruction_word(in, 0))), first;
    if (cursor_field(&body, '\n', &first)) {
        show_words(&in->text, first, " (");
        buffer_add_text(&in->text, body.size > 0 ? " ...)" : ")");
    }
}

int instruction_parse(struct cursor line, struct lines *lines, struct instruction *ret, struct error *err)
{
    struct cursor word;

    *ret = (struct instruction){.line = lines->start,
                                .flags = json_object(),
                                .words = json_array(),
                                .heredocs = json_array(),
                                .from_stage = -1};
    words_next(&line, &word);

    int r = find_keyword(word, &ret->keyword, err);
    if (r < 0)
        return r;

    const struct form *form = &forms[ret->keyword];
    struct cursor arguments = line;
    if (ret->keyword == KEYWORD_HEALTHCHECK && words_equal_nocase(words_trim(line), "none")) {
        show(ret, cursor_of_string("NONE"));
        return 0;
    }
    if (!form->read)
        return error_set(err, -EINVAL, "%s is not supported: %s", form->name, form->help);
    if ((r = read_flags(&arguments, lines->escape, ret, err)) < 0 ||
        (r = form->read(words_trim(arguments), lines, ret, err)) < 0)
        return r;
    if (json_array_size(ret->words) < form->least_words || (ret->keyword == KEYWORD_SHELL && !ret->is_json))
        return error_set(err, -EINVAL, "%s needs %s", form->name, form->help);
    show(ret, line);
    return 0;
}

void instruction_free(struct instruction *instruction)
{
    buffer_free(&instruction->text);
    json_decref(instruction->flags);
    json_decref(instruction->words);
    json_decref(instruction->heredocs);
}
