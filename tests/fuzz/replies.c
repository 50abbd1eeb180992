/* What the frames of the channel carry, and what the host makes of the guest's answers. */
#include "fuzz.h"

#include "api/mcp/transcript.h"
#include "audit/change_list.h"
#include "monitor/gvisor/points.h"
#include "wire/side.h"

/* For their describe_event() and describe_process(). */
#include "api/e2b/process_control.c" /* NOLINT(bugprone-suspicious-include) */
#include "api/e2b/watch.c"           /* NOLINT(bugprone-suspicious-include) */

/* Payloads may grow at the end, and a truth has many spellings. So it is the second encoding that must stay.
 */
#define DECODES(type, input)                                                                                 \
    ({                                                                                                       \
        _auto_buffer_ struct buffer once = {0}, twice = {0};                                                 \
        struct type first = {0}, second = {0};                                                               \
        bool decodes = type##_decode(input, &first);                                                         \
        if (decodes) {                                                                                       \
            type##_encode(&once, &first);                                                                    \
            require(type##_decode(buffer_cursor(&once), &second));                                           \
            type##_encode(&twice, &second);                                                                  \
            require(same_bytes(buffer_cursor(&once), buffer_cursor(&twice)));                                \
        }                                                                                                    \
        decodes;                                                                                             \
    })

#define SOW_ENCODED(type, ...)                                                                               \
    do {                                                                                                     \
        struct buffer encoded = {0};                                                                         \
        type##_encode(&encoded, &(struct type){__VA_ARGS__});                                                \
        sow_buffer(&encoded);                                                                                \
    } while (0)

/* All that decodes can be shown, whatever its bytes. */
static bool is_described(bool decodes, json_t *description)
{
    if (decodes)
        require_sound_json(description);
    require(decodes || !description);
    json_decref(description);
    return decodes;
}

static bool run_requests(struct cursor input)
{
    return DECODES(command, input) + DECODES(await_request, input) + DECODES(process_request, input) +
           DECODES(file_request, input) + DECODES(settlement, input) + DECODES(order, input);
}

static void sow_requests(void)
{
    SOW_ENCODED(command, .user = "user", .arguments = LITERAL("sh\0-c\0"), .envs = LITERAL("A=b\0"),
                .run = "r");
    SOW_ENCODED(await_request, "run", 1, 2, 3);
    SOW_ENCODED(process_request, .tag = "tag", .signal = 9);
    SOW_ENCODED(file_request, .path = "/a", .metadata = LITERAL("k\0v\0"), .depth = 2);
    SOW_ENCODED(settlement, "/a", 1000, 1000, 0644);
    SOW_ENCODED(order, .memory = GIB, .trees = LITERAL("T/a\0"));
}

static bool run_files(struct cursor input)
{
    return is_described(DECODES(file_entry, input), describe_entry(input)) +
           is_described(DECODES(file_event, input), describe_event(input));
}

static void sow_files(void)
{
    struct buffer entry = {0};

    file_entry_encode(&entry,
                      &(struct file_entry){"/tmp/\xFF", "user", "1000", "../b", "/b", LITERAL("k\0v\0"),
                                           .size = 5, .modified_ms = 1700000000000, .mode = 0100644});
    SOW_ENCODED(file_event, FILE_RENAMED, "name", buffer_cursor(&entry));
    sow_buffer(&entry);
}

static bool run_processes(struct cursor input)
{
    _auto_json_ json_t *process = describe_process(input);

    if (process)
        require_sound_json(process);
    return DECODES(command_exit, input) || process;
}

static void sow_processes(void)
{
    struct buffer seed = {0};

    buffer_add_u32(&seed, 4242);
    command_encode(&seed, &(struct command){.cwd = "/home",
                                            .tag = "t",
                                            .arguments = LITERAL("sh\0-c\0\xC0\0"),
                                            .envs = LITERAL("A=b\0\xFF=\xFE\0")});
    sow_buffer(&seed);
    SOW_ENCODED(command_exit, .code = 137, .signal = 9, .ago_ms = 5);
}

static bool run_differences(struct cursor input)
{
    _auto_json_ json_t *data = json_object();
    struct change_list list = change_list_begin(data, 1);
    struct difference difference;
    int64_t count = 0;

    for (struct cursor message; cursor_blob(&input, &message) && DECODES(difference, message); count++) {
        difference_decode(message, &difference);
        change_list_add(&list, &difference);
    }

    const json_t *counts = json_object_get(data, "counts");
    require(count == json_get_integer(counts, "added") + json_get_integer(counts, "modified") +
                         json_get_integer(counts, "deleted"));
    require_sound_json(data);
    return count > 0;
}

static void sow_differences(void)
{
    struct buffer seed = {0};

    for (uint32_t i = 0; i < 3; i++) {
        _auto_buffer_ struct buffer one = {0};

        difference_encode(&one, &(struct difference){"/usr/lib/\xFF/a/b", i * 0100644, i % 2, true});
        buffer_add_blob(&seed, buffer_cursor(&one));
    }
    sow_buffer(&seed);
}

static bool run_execution(struct cursor input)
{
    struct execution execution;

    if (!execution_decode(input, &execution))
        return false;
    require(execution.missed <= UINT32_MAX && holds(input, cursor_of_string(execution.program)) &&
            holds(input, execution.arguments));
    return true;
}

static void sow_execution(void)
{
    sow(LITERAL("\1\0\0\0\0\0\0\0/bin/ls\0\7\0\0\0\0\0\0\0\6\0\0\0ls\0-l\0\1"));
}

/* The monitor passes it on, so it must be something that the host takes. */
static bool run_point(struct cursor input)
{
    _auto_(point_free) struct point point = {0};
    const struct cursor *arguments = &point.execution.arguments;

    if (!point_parse(input, &point))
        return false;
    require((point.kind == POINT_PROGRAM) == (point.execution.program && *point.execution.program));
    require(arguments->size <= EXECUTION_ARGUMENTS_MAX);
    require(arguments->size == 0 || arguments->data[arguments->size - 1] == 0);
    return point.kind != POINT_OTHER;
}

static void sow_point(void)
{
    sow(LITERAL("\x08\0\3\0\0\0\0\0"
                "\x0A\x07\x20\x07\x3A\x03\x08\xE8\x07"
                "\x12\x07/bin/ls\x1A\x02ls\x1A\x02-l"));
    sow(LITERAL("\x08\0\6\0\1\0\0\0\x12\x04\x08\0\x10\0"));
}

/* A command's output, as a model is shown it. */
static bool run_output(struct cursor input)
{
    _auto_buffer_ struct buffer text = {0};
    uint8_t room = 0;

    cursor_u8(&input, &room);
    readable_add(&text, &input, room);
    require(text.size <= room && is_utf8(buffer_cursor(&text)));
    require(!memchr(buffer_text(&text), '\033', text.size) && strlen(buffer_text(&text)) == text.size);
    return input.size == 0;
}

static void sow_output(void)
{
    sow(LITERAL("\x7F"
                "caf\xC3\xA9\t\033[31m\xFF\r\n\0\xF0\x9F\x90\x87"));
}

FUZZ_TARGET(replies, 10000, {'r', run_requests, sow_requests}, {'f', run_files, sow_files},
            {'p', run_processes, sow_processes}, {'d', run_differences, sow_differences},
            {'e', run_execution, sow_execution}, {'o', run_output, sow_output})
FUZZ_TARGET(points, 20000, {'p', run_point, sow_point})
