/*
 * The glue to libFuzzer. FUZZ_TARGET names the target, and without it the program lists them. FUZZ_SEEDS
 * names a folder that gets the target's seeds first. FUZZ_SECONDS ends the run after that much processor
 * time.
 */
#include "fuzz.h"

#include "base/file.h"
#include "base/log.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define TARGETS_MAX 64
/* Inputs are small, so this finds work that grows much faster than they do. */
#define SECONDS_AN_INPUT 3
#define INPUTS_BETWEEN_SEEDS 200

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target *targets[TARGETS_MAX], *chosen;
static size_t target_count;
static const struct parser *sowing;
static struct buffer seeds; /* of each, its parser's index and its bytes */
static volatile sig_atomic_t seconds_on_input = -1;
static uint64_t seconds_left = UINT64_MAX;

void fuzz_enrol(const struct target *target)
{
    require(target_count < TARGETS_MAX);
    targets[target_count++] = target;
}

void fuzz_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, what);
    abort();
}

/* For libFuzzer's -seed_inputs. The order of a folder differs from one filesystem to the next. */
static void add_to_list(const char *path)
{
    _auto_free_ char *list = xasprintf("%s.list", getenv("FUZZ_SEEDS"));
    _auto_close_ int fd = open(list, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

    require(fd >= 0 && dprintf(fd, ",%s", path) > 0);
}

static void require_accepted(const struct parser *parser, struct cursor seed, const char *when)
{
    _auto_buffer_ struct buffer shown = {0};

    if (parser->run(seed))
        return;
    text_add_printable(&shown, seed);
    fprintf(stderr, "the parser '%c' refuses its seed %s: %s\n", parser->tag, when, buffer_text(&shown));
    exit(EXIT_FAILURE);
}

/* What one input leaves behind could have all later ones refused, and the run would pass unseen. */
static void try_a_seed_again(void)
{
    static struct cursor rest;
    struct cursor seed;
    uint8_t index;

    if (rest.size == 0)
        rest = buffer_cursor(&seeds);
    if (cursor_u8(&rest, &index) && cursor_blob(&rest, &seed))
        require_accepted(&chosen->parsers[index], seed, "after other inputs");
}

void sow(struct cursor seed)
{
    static unsigned count;
    _auto_free_ char *path = xasprintf("%s/%c%u", getenv("FUZZ_SEEDS"), sowing->tag, ++count);
    _auto_buffer_ struct buffer input = {0};

    buffer_add_u8(&input, sowing->tag);
    buffer_add_cursor(&input, seed);
    require(file_create(AT_FDCWD, path, buffer_cursor(&input), 0644) == 0);
    add_to_list(path);
    require_accepted(sowing, seed, "at the start");
    buffer_add_u8(&seeds, (uint8_t)(sowing - chosen->parsers));
    buffer_add_blob(&seeds, seed);
}

void sow_buffer(struct buffer *seed)
{
    sow(buffer_cursor(seed));
    buffer_free(seed);
}

void add_json(struct buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_add_u8(out, *text == '\'' ? '"' : (uint8_t)*text);
}

void sow_json(const char *text)
{
    struct buffer seed = {0};

    add_json(&seed, text);
    sow_buffer(&seed);
}

bool add_as_saved(struct buffer *out, struct cursor text)
{
    if (holds(text, LITERAL("\r")) || starts_with(text, LITERAL(BYTE_ORDER_MARK)))
        return false;
    buffer_add_text(out, BYTE_ORDER_MARK);
    for (uint8_t c; cursor_u8(&text, &c); buffer_add_u8(out, c))
        if (c == '\n')
            buffer_add_u8(out, '\r');
    return true;
}

/* As writing them does. */
static void round_reals(json_t *value)
{
    const char *name;
    json_t *member;
    size_t i;

    if (json_is_real(value)) {
        char digits[32];

        snprintf(digits, sizeof digits, "%.*g", JSON_REAL_DIGITS, json_real_value(value));
        json_real_set(value, strtod(digits, NULL));
    }
    json_array_foreach (value, i, member)
        round_reals(member);
    json_object_foreach (value, name, member)
        round_reals(member);
}

void require_sound_json(const json_t *value)
{
    _auto_buffer_ struct buffer text = {0}, same = {0};

    require(value);
    json_write(&text, value);
    _auto_json_ json_t *again = json_loadb(buffer_text(&text), text.size, JSON_DECODE_ANY, NULL);
    require(again);
    json_write(&same, again);
    _auto_json_ json_t *rounded = json_deep_copy(value);
    round_reals(rounded);
    require(json_equal(rounded, again));
    require(same_bytes(buffer_cursor(&text), buffer_cursor(&same)));
}

/* libFuzzer's own limits go by the clock, which says little on a busy machine. */
static void count_second(int number)
{
    static const char complaint[] = "this input takes too much processor time\n";

    if (seconds_on_input >= 0 && ++seconds_on_input > SECONDS_AN_INPUT) {
        (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
        abort();
    }
    if (--seconds_left == 0)
        raise(SIGUSR1); /* libFuzzer ends in good order. */
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");

    for (size_t i = 0; i < target_count; i++) {
        if (!name)
            printf("%s %u\n", targets[i]->name, targets[i]->brief_runs);
        else if (text_equal(name, targets[i]->name))
            chosen = targets[i];
    }
    if (name && !chosen)
        fprintf(stderr, "there is no target named '%s': see 'scripts/fuzz --list'\n", name);
    if (!chosen)
        exit(name ? EXIT_FAILURE : EXIT_SUCCESS);

    log_start("fuzz", LOG_LEVEL_ERROR);
    json_object_seed(1);
    signal(SIGPIPE, SIG_IGN);
    for (sowing = chosen->parsers; getenv("FUZZ_SEEDS") && sowing->tag; sowing++)
        sowing->sow();

    text_to_u64(cursor_of_string(getenv("FUZZ_SECONDS") ?: ""), &seconds_left);
    signal(SIGPROF, count_second);
    setitimer(ITIMER_PROF, &(struct itimerval){{1, 0}, {1, 0}}, NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static unsigned count;
    struct cursor input = cursor_of(data, size);
    uint8_t tag = 0;

    cursor_u8(&input, &tag);
    seconds_on_input = 0;
    for (const struct parser *parser = chosen->parsers; parser->tag; parser++)
        if (parser->tag == tag)
            parser->run(input);
    if (++count % INPUTS_BETWEEN_SEEDS == 0)
        try_a_seed_again();
    seconds_on_input = -1;
    return 0;
}
