#include "template/dockerfile/dockerfile.h"

#include "base/memory.h"
#include "base/text.h"
#include "template/dockerfile/actions.h"
#include "template/dockerfile/words.h"

#include <ctype.h>
#include <strings.h>

#define INSTRUCTIONS_MAX 1000
#define STAGES_MAX 100
#define WORDS_MAX 20000

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define ARCHITECTURE_ALIASES "amd64 amd64/v1 x86_64 x86-64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define ARCHITECTURE_ALIASES "arm64 arm64/v8 aarch64"
#else
#error "Docker's name for this architecture is not known"
#endif

static int at_line(unsigned line, struct error *err)
{
    error_prepend(err, "line %u", line);
    return err->code;
}

static int read_instructions(struct dockerfile *file, struct cursor text, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    size_t word_count = 0;
    struct lines lines;

    int r = lines_open(text, &lines, err);
    file->escape = lines.escape;
    while (r >= 0 && (r = lines_next(&lines, &line, err)) > 0) {
        file->instructions =
            xrealloc(file->instructions, (file->instruction_count + 1) * sizeof *file->instructions);

        struct instruction *in = &file->instructions[file->instruction_count++];
        r = instruction_parse(buffer_cursor(&line), &lines, in, err);
        word_count += json_array_size(in->words) + json_array_size(in->heredocs);
        if (r >= 0 && (file->instruction_count > INSTRUCTIONS_MAX || word_count > WORDS_MAX))
            r = error_set(err, -E2BIG, "more than %d instructions or %d arguments: move some into a script",
                          INSTRUCTIONS_MAX, WORDS_MAX);
    }
    return r < 0 ? at_line(lines.start, err) : 0;
}

static json_t *predefined_args(json_t *given, const char *target)
{
    json_t *args = json_pack("{so}", "TARGETSTAGE", json_text(*target ? target : "default"));
    static const char *const values[][2] = {{"PLATFORM", "linux/" ARCHITECTURE},
                                            {"OS", "linux"},
                                            {"OSVERSION", ""},
                                            {"ARCH", ARCHITECTURE},
                                            {"VARIANT", ""}};

    for (size_t i = 0; i < 2 * ARRAY_SIZE(values); i++) {
        _auto_free_ char *name = xasprintf("%s%s", i % 2 ? "BUILD" : "TARGET", values[i / 2][0]);

        json_object_set_new(args, name, json_string(values[i / 2][1]));
    }
    json_object_update_existing(args, given);
    return args;
}

static int add_globals(struct dockerfile *file, const struct instruction *in, const struct expander *expander,
                       struct error *err)
{
    if (in->keyword != KEYWORD_ARG)
        return error_set(err, -EINVAL, "only ARG may come before the first FROM: begin with FROM");
    for (size_t i = 0; i < json_array_size(in->words); i += 2) {
        const json_t *fallback = json_array_get(in->words, i + 1);
        json_t *value = json_incref(json_object_get(file->args, instruction_word(in, i)));

        if (!value && !json_is_null(fallback) && expand_string(expander, fallback, &value, err) < 0)
            return err->code;
        if (value)
            json_object_set_new(file->globals, instruction_word(in, i), value);
    }
    return 0;
}

/* The last one with that name among the first `count`, or -1. */
static int find_stage(const struct dockerfile *file, size_t count, const char *name)
{
    while (count-- > 0)
        if (file->stages[count].name && strcasecmp(file->stages[count].name, name) == 0)
            return (int)count;
    return -1;
}

static int name_stage(struct dockerfile_stage *stage, const struct instruction *in, struct error *err)
{
    if (json_array_size(in->words) == 1)
        return 0;
    if (json_array_size(in->words) != 3 || strcasecmp(instruction_word(in, 1), "as") != 0)
        return error_set(err, -EINVAL,
                         "FROM takes IMAGE or IMAGE AS NAME: a comment needs a line of its own");

    stage->name = xstrdup(instruction_word(in, 2));
    for (char *c = stage->name; *c; c++) {
        if (!isalpha((uint8_t)*c) && (c == stage->name || !strchr("0123456789-_.", *c)))
            return error_set(
                err, -EINVAL,
                "%.100s cannot name a stage: use a letter, then letters, digits, \"-\", \"_\" or \".\"",
                instruction_word(in, 2));
        *c = (char)tolower((uint8_t)*c);
    }
    return 0;
}

static int add_stage(struct dockerfile *file, size_t index, const struct expander *expander,
                     struct error *err)
{
    const struct instruction *in = &file->instructions[index];
    _auto_buffer_ struct buffer from = {0};

    if (file->count == STAGES_MAX)
        return error_set(err, -E2BIG, "more than %d stages: build some as templates of their own",
                         STAGES_MAX);

    int r = expand(expander, cursor_of_string(instruction_word(in, 0)), &from, err);
    if (r < 0)
        return r;
    if (from.size == 0)
        return error_set(err, -EINVAL,
                         "%.100s expands to nothing: give it a value, in an ARG before the first FROM",
                         instruction_word(in, 0));

    int earlier = find_stage(file, file->count, buffer_text(&from));
    file->stages = xrealloc(file->stages, (file->count + 1) * sizeof *file->stages);
    file->stages[file->count] =
        (struct dockerfile_stage){.from = earlier < 0 ? buffer_take_text(&from) : NULL,
                                  .from_stage = earlier,
                                  .line = in->line,
                                  .text = xstrdup(buffer_text(&in->text)),
                                  .first = index + 1};
    return name_stage(&file->stages[file->count++], in, err);
}

static int read_stages(struct dockerfile *file, const struct expander *expander, struct error *err)
{
    for (size_t i = 0; i < file->instruction_count; i++) {
        const struct instruction *in = &file->instructions[i];
        int r = 0;

        if (in->keyword == KEYWORD_FROM)
            r = add_stage(file, i, expander, err);
        else if (file->count == 0)
            r = add_globals(file, in, expander, err);
        if (r < 0)
            return at_line(in->line, err);
        if (file->count > 0)
            file->stages[file->count - 1].end = i + 1;
    }
    return file->count > 0 ? 0 : error_set(err, -EINVAL, "the Dockerfile has no FROM: begin it with one");
}

static void need_image(struct dockerfile *file, const char *name)
{
    for (size_t i = 0; i < json_array_size(file->images); i++)
        if (text_equal(json_string_value(json_array_get(file->images, i)), name))
            return;
    json_array_append_new(file->images, json_string(name));
}

static int resolve_from(const struct dockerfile *file, size_t stage, struct instruction *in,
                        struct error *err)
{
    const char *from = instruction_flag(in, "from");
    uint64_t number;

    if (strchr(from, '$'))
        return error_set(err, -EINVAL,
                         "--from takes no variables: add a stage \"FROM %.100s AS NAME\", and copy from that",
                         from);
    if (text_to_u64(cursor_of_string(from), &number))
        in->from_stage = (int)MIN_OF(number, stage);
    else if ((in->from_stage = find_stage(file, stage, from)) < 0)
        in->from_stage = find_stage(file, file->count, from);
    if (in->from_stage >= (int)stage)
        return error_set(err, -EINVAL,
                         "--from=%.100s is not an earlier stage: put that stage before this one", from);
    if (in->from_stage < 0 && text_equal(from, "scratch"))
        return error_set(err, -EINVAL, "--from=scratch has nothing to copy: make a folder with WORKDIR");
    return 0;
}

static void need_sources(struct dockerfile *file, const struct instruction *in)
{
    if (in->from_stage >= 0)
        file->stages[in->from_stage].is_needed = true;
    else if (*instruction_flag(in, "from"))
        need_image(file, instruction_flag(in, "from"));
    else if (json_array_size(in->words) - 1 > json_array_size(in->heredocs))
        file->uses_context = true;
}

static int check_platform(const struct instruction *from, const struct expander *expander, struct error *err)
{
    _auto_buffer_ struct buffer platform = {0};

    int r = expand(expander, cursor_of_string(instruction_flag(from, "platform")), &platform, err);
    if (r < 0 || platform.size == 0 || words_equal_nocase(buffer_cursor(&platform), "linux"))
        return r;

    const char *architecture = text_after_nocase(buffer_text(&platform), "linux/") ?: buffer_text(&platform);
    for (struct cursor rest = cursor_of_string(ARCHITECTURE_ALIASES), alias; words_next(&rest, &alias);)
        if (words_equal_nocase(alias, architecture))
            return 0;
    return error_set(err, -EINVAL,
                     "--platform=%.100s is not supported on this machine, which is linux/" ARCHITECTURE
                     ": remove it",
                     buffer_text(&platform));
}

/* A stage needs only earlier ones, so one pass from the end finds them all. */
static int find_needs(struct dockerfile *file, const struct expander *expander, struct error *err)
{
    file->stages[file->target].is_needed = true;
    for (size_t i = file->count; i-- > 0;) {
        const struct dockerfile_stage *stage = &file->stages[i];

        for (size_t j = stage->first; j < stage->end; j++) {
            struct instruction *in = &file->instructions[j];

            if (in->keyword != KEYWORD_COPY && in->keyword != KEYWORD_ADD)
                continue;
            if (resolve_from(file, i, in, err) < 0)
                return at_line(in->line, err);
            if (stage->is_needed)
                need_sources(file, in);
        }
        if (!stage->is_needed)
            continue;
        if (check_platform(&file->instructions[stage->first - 1], expander, err) < 0)
            return at_line(stage->line, err);
        if (!stage->from)
            file->stages[stage->from_stage].is_needed = true;
        else if (!text_equal(stage->from, "scratch"))
            need_image(file, stage->from);
        file->step_count += stage->end - stage->first + 1;
    }
    return 0;
}

/* So that a mistake on the last line is told before the first is run. */
static int try_stages(const struct dockerfile *file, struct error *err)
{
    _auto_json_ json_t *results = json_array();

    for (size_t i = 0; i < file->count; i++) {
        int earlier = file->stages[i].from_stage;
        json_t *settings = earlier < 0 ? json_object() : json_copy(json_array_get(results, (size_t)earlier));
        _auto_json_ json_t *actions = NULL;

        json_array_append_new(results, settings);

        int r = actions_of_stage(file, i, true, settings, &actions, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int dockerfile_parse(struct cursor text, json_t *args, const char *target, struct dockerfile *ret,
                     struct error *err)
{
    _auto_(dockerfile_free) struct dockerfile file = {
        .images = json_array(), .args = json_copy(args), .globals = predefined_args(args, target ?: "")};
    size_t budget = MIB;
    int r;

    if (text.size > DOCKERFILE_SIZE_MAX)
        return error_set(err, -E2BIG, "the Dockerfile is larger than %llu MiB: COPY large files instead",
                         DOCKERFILE_SIZE_MAX / MIB);
    if ((r = read_instructions(&file, text, err)) < 0)
        return r;

    struct expander expander = {.variables = file.globals, .escape = file.escape, .budget = &budget};
    if ((r = read_stages(&file, &expander, err)) < 0)
        return r;

    int chosen = target && *target ? find_stage(&file, file.count, target) : (int)file.count - 1;
    if (chosen < 0)
        return error_set(err, -EINVAL, "the Dockerfile has no stage %.100s: name one with FROM IMAGE AS NAME",
                         target);
    file.target = (size_t)chosen;
    if ((r = find_needs(&file, &expander, err)) < 0 || (r = try_stages(&file, err)) < 0)
        return r;
    *ret = file;
    file = (struct dockerfile){0};
    return 0;
}

void dockerfile_free(struct dockerfile *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->stages[i].from);
        free(file->stages[i].name);
        free(file->stages[i].text);
    }
    for (size_t i = 0; i < file->instruction_count; i++)
        instruction_free(&file->instructions[i]);
    free(file->stages);
    free(file->instructions);
    json_decref(file->images);
    json_decref(file->args);
    json_decref(file->globals);
    *file = (struct dockerfile){0};
}
