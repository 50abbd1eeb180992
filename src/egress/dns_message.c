#include "egress/dns_message.h"

#include "base/hosts.h"

#include <arpa/nameser.h>
#include <ctype.h>

#define FLAG_REPLY 0x8000
#define FLAGS_OPERATION 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_WANTS_RECURSION 0x0100
#define FLAG_HAS_RECURSION 0x0080
#define POINTER_TO_QUESTION (0xC000 | NS_HFIXEDSZ)
#define TTL_S 30

static bool read_name(struct cursor *c, char ret[HOST_SIZE])
{
    struct cursor label;
    size_t length = 0;

    for (uint8_t size, letter; cursor_u8(c, &size);) {
        if (size == 0) {
            ret[length > 0 ? length - 1 : 0] = '\0';
            return true;
        }
        if (size > NS_MAXLABEL || length + size >= HOST_SIZE || !cursor_slice(c, size, &label))
            return false;
        /* A dot or a NUL inside a label would make it read as another name. */
        while (cursor_u8(&label, &letter))
            ret[length++] = letter == '.' || letter == 0 ? '?' : (char)tolower(letter);
        ret[length++] = '.';
    }
    return false;
}

bool dns_query_parse(struct cursor message, struct dns_query *ret)
{
    struct dns_query query = {0};
    uint16_t question_count, class;

    if (!cursor_be16(&message, &query.id) || !cursor_be16(&message, &query.flags) ||
        (query.flags & FLAG_REPLY) || !cursor_be16(&message, &question_count) ||
        !cursor_skip(&message, 3 * sizeof(uint16_t)))
        return false;

    struct cursor rest = message;
    if (question_count == 1 && read_name(&rest, query.name) && cursor_be16(&rest, &query.type) &&
        cursor_be16(&rest, &class)) {
        query.question = cursor_take(&message, message.size - rest.size);
        query.is_ordinary = class == ns_c_in && !(query.flags & FLAGS_OPERATION);
    }
    if (!query.is_ordinary || !name_is_valid(query.name))
        query.name[0] = '\0';
    *ret = query;
    return true;
}

static void write_start(struct buffer *out, const struct dns_query *query, int flags, uint16_t answer_count)
{
    buffer_add_be16(out, query->id);
    buffer_add_be16(out, (uint16_t)(FLAG_REPLY | FLAG_HAS_RECURSION | flags |
                                    (query->flags & (FLAGS_OPERATION | FLAG_WANTS_RECURSION))));
    buffer_add_be16(out, query->question.size > 0);
    buffer_add_be16(out, answer_count);
    buffer_add_u32(out, 0);
    buffer_add_cursor(out, query->question);
}

void dns_reply_write(struct buffer *out, const struct dns_query *query, int code, uint32_t address)
{
    const uint16_t record[] = {POINTER_TO_QUESTION,       ns_t_a,           ns_c_in, 0, TTL_S, sizeof address,
                               (uint16_t)(address >> 16), (uint16_t)address};

    write_start(out, query, code, address != 0);
    for (size_t i = 0; address != 0 && i < ARRAY_SIZE(record); i++)
        buffer_add_be16(out, record[i]);
}

void dns_reply_write_truncated(struct buffer *out, const struct dns_query *query)
{
    write_start(out, query, FLAG_TRUNCATED, 0);
}

bool dns_reply_adopt(struct buffer *out, const struct dns_query *query, struct cursor reply, size_t size_max)
{
    struct cursor flags_and_counts;

    if (reply.size > size_max || !cursor_skip(&reply, sizeof query->id) ||
        !cursor_slice(&reply, NS_HFIXEDSZ - sizeof query->id, &flags_and_counts) ||
        !cursor_skip(&reply, query->question.size))
        return false;
    buffer_add_be16(out, query->id);
    buffer_add_cursor(out, flags_and_counts);
    buffer_add_cursor(out, query->question);
    buffer_add_cursor(out, reply);
    return true;
}
