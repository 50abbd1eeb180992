/*
 * Takes the words after "hutch", the last being the one to complete. Prints a line for each candidate, with a
 * tab before its description, and ":files" if the shell is to offer its files.
 */
#include "base/fiber.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/help_text.h"
#include "cli/profile/profile.h"

#include <ctype.h>
#include <stdio.h>

#define ASK_WITHIN_MS 1000
/* What the server sends goes onto a command line. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/"

/* The placeholders of usage texts that stand for something that the server can list. */
static const struct listing {
    const char *placeholder, *route, *name_field, *description_field;
} listings[] = {
    {"ID", "/v2/sandboxes", "sandboxID", "alias"},
    {"SNAPSHOT", "/snapshots", "snapshotID", "createdAt"},
    {"TEMPLATE", "/hutch/v1/templates", "id", ""},
};

struct completion {
    struct command command;
    struct help_text help;
    struct cursor option; /* "--NAME=" if the word being completed begins with that */
    const char *current;  /* the rest of that word */
    const struct listing *listing;
};

static void offer(const struct completion *completion, struct cursor word, const char *description)
{
    _auto_buffer_ struct buffer printable = {0};
    struct cursor rest = word;

    if (!cursor_accept(&rest, completion->current))
        return;
    text_add_printable(&printable, cursor_of_string(description));
    printf("%.*s%.*s%s%s\n", (int)completion->option.size, completion->option.data, (int)word.size, word.data,
           *description ? "\t" : "", buffer_text(&printable));
}

static int offer_listed(struct command *command, struct error *err)
{
    const struct completion *completion = container_of(command, struct completion, command);
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(ASK_WITHIN_MS);
    _auto_json_ json_t *rows = NULL;

    if (endpoint_list(&command->server, completion->listing->route, "", &rows, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *name = json_get_text(json_array_get(rows, i), completion->listing->name_field);

        if (isalnum((uint8_t)*name) && !name[strspn(name, NAME_CHARACTERS)])
            offer(completion, cursor_of_string(name),
                  json_get_text(json_array_get(rows, i), completion->listing->description_field));
    }
    return 0;
}

static bool is_among(struct cursor word, const char *const *names)
{
    while (*names && !cursor_equals(word, *names))
        names++;
    return *names;
}

static void offer_for(struct completion *completion, struct cursor placeholder)
{
    static const char *const paths[] = {"FILE", "DIR", "PATH", "SOURCE", "DESTINATION", NULL};
    static const char *const tiers[] = {"container", "gvisor", "microvm", "pod"};
    _auto_json_ json_t *profiles = cursor_equals(placeholder, "PROFILE") ? profile_names() : NULL;

    if (is_among(placeholder, paths))
        puts(":files");
    for (size_t i = 0; cursor_equals(placeholder, "TIER") && i < ARRAY_SIZE(tiers); i++)
        offer(completion, cursor_of_string(tiers[i]), "");
    for (size_t i = 0; i < json_array_size(profiles); i++)
        offer(completion, cursor_of_string(json_string_value(json_array_get(profiles, i))), "");
    for (size_t i = 0; i < ARRAY_SIZE(listings); i++)
        if (cursor_equals(placeholder, listings[i].placeholder))
            completion->listing = &listings[i];
}

/* An option may also be listed only with the form that takes it, as in "build NAME --image REF". */
static struct cursor options_of(const json_t *part)
{
    const char *term = json_get_text(part, "term"), *later = strstr(term, " --");

    return cursor_of_string(*term != '-' && later ? later + 1 : term);
}

/* Steps through the names in a term such as "-u, --user USER". What it leaves is the value's placeholder. */
static bool next_option(struct cursor *term, struct cursor *ret)
{
    if (term->size == 0 || term->data[0] != '-' || !cursor_field(term, ' ', ret))
        return false;
    ret->size -= ret->data[ret->size - 1] == ',';
    return true;
}

/* Empty if the word is no option that takes a value. */
static struct cursor placeholder_of(const struct help_text *help, struct cursor word)
{
    for (size_t i = 0; i < json_array_size(help->parts); i++) {
        struct cursor term = options_of(json_array_get(help->parts, i)), name;
        bool has_it = false;

        while (next_option(&term, &name))
            has_it |= name.size == word.size && memcmp(name.data, word.data, word.size) == 0;
        if (has_it)
            return cursor_equals(word, "--template") ? cursor_of_string("TEMPLATE") : term;
    }
    return (struct cursor){0};
}

static void offer_options(const struct completion *completion)
{
    for (size_t i = 0; i < json_array_size(completion->help.parts); i++) {
        const json_t *part = json_array_get(completion->help.parts, i);

        for (struct cursor term = options_of(part), name; next_option(&term, &name);)
            offer(completion, name, json_get_text(part, "text"));
    }
}

/* Adds an array of bare words for each way to call the command: "[OPTION]... ID | rm NAME..." has two. */
static void add_forms(const struct help_text *help, const char *synopsis, json_t *forms)
{
    json_t *form = json_array();
    bool skips_value = false, follows_bar = false;
    int depth = 0;

    json_array_append_new(forms, form);
    for (struct cursor rest = cursor_of_string(synopsis), token; cursor_field(&rest, ' ', &token);) {
        _auto_buffer_ struct buffer word = {0};
        int outer_depth = depth;

        for (uint8_t c; cursor_u8(&token, &c);) {
            depth += (c == '[') - (c == ']');
            if (c != '[' && c != ']')
                buffer_add_u8(&word, c);
        }

        const char *text = buffer_text(&word);
        if (follows_bar && (outer_depth == 0 || islower((uint8_t)*text)))
            json_array_append_new(forms, form = json_array());
        follows_bar = *text == '|';
        if (!skips_value && !follows_bar && *text != '-' && !text_after(text, "OPTION"))
            json_array_append_new(form, json_text(text));
        skips_value = *text == '-' && placeholder_of(help, buffer_cursor(&word)).size > 0;
    }
}

static const char *word_at(const json_t *words, size_t index)
{
    return json_string_value(json_array_get(words, index)) ?: "";
}

static bool begins_with_verb(const json_t *form)
{
    return islower((uint8_t)*word_at(form, 0));
}

static void offer_arguments(struct completion *completion, const json_t *given)
{
    _auto_json_ json_t *forms = json_array();
    size_t position = json_array_size(given), i;
    bool has_verb = false;

    for (i = 0; i < json_array_size(completion->help.synopses); i++)
        add_forms(&completion->help, word_at(completion->help.synopses, i), forms);
    for (i = 0; i < json_array_size(forms); i++)
        has_verb |= begins_with_verb(json_array_get(forms, i)) &&
                    text_equal(word_at(json_array_get(forms, i), 0), word_at(given, 0));
    for (i = 0; i < json_array_size(forms); i++) {
        const json_t *words = json_array_get(forms, i);
        const char *last = word_at(words, json_array_size(words) - 1);
        const char *next =
            position >= json_array_size(words) && strstr(last, "...") ? last : word_at(words, position);
        struct cursor name = cursor_of(next, strcspn(next, "."));

        if (position > 0 &&
            (has_verb ? !text_equal(word_at(words, 0), word_at(given, 0)) : begins_with_verb(words)))
            continue;
        if (islower((uint8_t)*next))
            offer(completion, name, "");
        else if (!has_verb || !cursor_equals(name, "ID")) /* After a verb it is a key's, or an approval's. */
            offer_for(completion, name);
    }
}

/* `words` ends before the one being completed. */
static void complete(struct completion *completion, char **words, size_t count)
{
    _auto_json_ json_t *given = json_array();
    struct cursor awaited = {0}, name, rest = cursor_of_string(completion->current);

    for (size_t i = 0; i < count; i++) {
        const char *state_dir = i > 0 && text_equal(words[i - 1], "--state-dir") ? words[i] : NULL;

        if (text_equal(words[i], "--"))
            return;
        completion->command.state_dir = state_dir ?: text_after(words[i], "--state-dir=") ?: completion->command.state_dir;
        if (awaited.size > 0)
            awaited.size = 0;
        else if (*words[i] == '-' && words[i][1])
            awaited = placeholder_of(&completion->help, cursor_of_string(words[i]));
        else
            json_array_append_new(given, json_text(words[i]));
    }

    if (awaited.size > 0) {
        offer_for(completion, awaited);
    } else if (*completion->current != '-') {
        offer_arguments(completion, given);
    } else if (cursor_until(&rest, cursor_of_string("="), &name)) {
        completion->option = cursor_of(name.data, name.size + 1);
        completion->current += name.size + 1;
        offer_for(completion, placeholder_of(&completion->help, name));
    } else {
        offer_options(completion);
    }
}

int command_internal_complete(int argc, char **argv)
{
    _auto_(help_text_free) struct help_text help = {0};
    struct completion completion = {.option = cursor_of_string(""),
                                    .current = argc > 1 ? argv[argc - 1] : ""};
    struct error err;

    for (const struct subcommand *command = subcommands; command < subcommands + subcommand_count;
         command++) {
        if (command->summary && argc <= 2)
            offer(&completion, cursor_of_string(command->name), command->summary);
        if (!command->summary || argc <= 2 || !text_equal(command->name, argv[1]))
            continue;
        if (help_text_read(command, &help, &err) < 0)
            return cli_fail("%s", err.message);
        completion.help = help;
        complete(&completion, argv + 2, (size_t)argc - 3);
    }
    return completion.listing ? command_perform(&completion.command, offer_listed) : EXIT_SUCCESS;
}
