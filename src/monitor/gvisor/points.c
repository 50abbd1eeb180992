#include "monitor/gvisor/points.h"

#define HEADER_SIZE 8

enum {
    MESSAGE_EXEC = 3,
    MESSAGE_RAW_SYSCALL = 6
};

/* The numbers of the fields that we read. */
enum {
    EXEC_CONTEXT = 1,
    EXEC_PATH = 2,
    EXEC_ARGUMENT = 3,
    CONTEXT_PID = 4,
    CONTEXT_CREDENTIALS = 7,
    CREDENTIALS_UID = 1,
    SYSCALL_EXIT = 2,
    EXIT_ERRNO = 2
};

struct field {
    uint64_t number, value;
    struct cursor bytes;
    bool is_cut;
};

static bool read_varint(struct cursor *in, uint64_t *ret)
{
    uint8_t byte;

    *ret = 0;
    for (unsigned shift = 0; shift < 64 && cursor_u8(in, &byte); shift += 7) {
        *ret |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* These messages have only numbers and strings. */
static bool next_field(struct cursor *in, struct field *ret)
{
    uint64_t tag;

    *ret = (struct field){0};
    if (!read_varint(in, &tag) || (tag % 8 != 0 && tag % 8 != 2) || !read_varint(in, &ret->value))
        return false;
    ret->number = tag / 8;
    if (tag % 8 == 2) {
        ret->bytes = cursor_take(in, ret->value);
        ret->is_cut = ret->bytes.size < ret->value;
    }
    return true;
}

/* One that is absent is zero. */
static struct field find_field(struct cursor in, uint64_t number)
{
    struct field field;

    while (next_field(&in, &field))
        if (field.number == number)
            return field;
    return (struct field){0};
}

static void read_program(struct cursor in, struct point *ret)
{
    struct cursor context = find_field(in, EXEC_CONTEXT).bytes;
    struct execution *execution = &ret->execution;
    struct field field;

    execution->pid = (uint32_t)find_field(context, CONTEXT_PID).value;
    execution->uid =
        (uint32_t)find_field(find_field(context, CONTEXT_CREDENTIALS).bytes, CREDENTIALS_UID).value;
    buffer_add_cursor(&ret->program, find_field(in, EXEC_PATH).bytes);
    while (next_field(&in, &field))
        if (field.number == EXEC_ARGUMENT &&
            (!execution_add_argument(&ret->arguments, field.bytes) || field.is_cut))
            execution->lacks_arguments = true;
    execution->program = *buffer_text(&ret->program) ? buffer_text(&ret->program) : "?";
    execution->arguments = buffer_cursor(&ret->arguments);
}

bool point_parse(struct cursor message, struct point *ret)
{
    uint32_t size_and_type;

    if (!cursor_u32(&message, &size_and_type) || !cursor_u32(&message, &ret->dropped) ||
        (size_and_type & 0xFFFF) < HEADER_SIZE ||
        !cursor_skip(&message, (size_and_type & 0xFFFF) - HEADER_SIZE))
        return false;
    if (size_and_type >> 16 == MESSAGE_EXEC) {
        ret->kind = POINT_PROGRAM;
        read_program(message, ret);
    } else if (size_and_type >> 16 == MESSAGE_RAW_SYSCALL &&
               find_field(find_field(message, SYSCALL_EXIT).bytes, EXIT_ERRNO).value == 0) {
        ret->kind = POINT_EXECUTED;
    }
    return true;
}

void point_free(struct point *point)
{
    buffer_free(&point->program);
    buffer_free(&point->arguments);
}
