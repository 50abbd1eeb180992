#include "audit/record.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

#define START "{\"v\":1,\"seq\":"
#define PREVIOUS ",\"prev\":\""
#define HASH ",\"hash\":\""
#define DIGITS (CHAIN_HASH_SIZE - 1)
#define TAIL_SIZE (sizeof PREVIOUS "\"" HASH "\"}" - 1 + DIGITS + DIGITS)

const char *audit_node;

void audit_set_text(json_t *data, const char *name, struct cursor bytes)
{
    size_t size = bytes.size;

    json_object_set_new(data, name, json_bytes(cursor_take(&bytes, MIB)));
    if (bytes.size == 0)
        return;

    _auto_free_ char *field = xasprintf("%s_size", name);
    json_object_set_new(data, field, json_integer((json_int_t)size));
}

json_t *audit_names_of(json_t *object)
{
    json_t *names = json_array(), *value;
    const char *name;

    json_object_foreach (object, name, value)
        json_array_append_new(names, json_string(name));
    return names;
}

void audit_line_draft(const struct audit_event *event, struct buffer *out)
{
    _auto_json_ json_t *fields =
        json_pack("{so ss so ss* so? ss ss? so}", "time", json_time(clock_unix_ms()), "type", event->type,
                  "team", json_text(event->team), "node", audit_node, "sandbox",
                  event->sandbox ? json_text(event->sandbox) : NULL, "actor", event->actor, "key", event->key,
                  "data", event->data ?: json_object());
    _auto_free_ char *text = json_dumps(fields, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_EMBED);

    if (!text)
        abort();
    buffer_add_text(out, text);
    if (event->call)
        audit_call_draft(event->call, out);
}

void audit_line_seal(struct cursor draft, struct chain *chain, struct buffer *out)
{
    buffer_truncate(out, 0);
    buffer_printf(out, START "%" PRId64 ",", ++chain->seq);
    buffer_add_cursor(out, draft);
    buffer_printf(out, PREVIOUS "%s\"", chain->hash);
    sha256_hex(buffer_cursor(out), chain->hash);
    buffer_printf(out, HASH "%s\"}", chain->hash);
}

static bool read_start(struct cursor rest, struct audit_line *ret)
{
    char time[RFC3339_SIZE] = "";
    struct cursor digits, when;
    uint64_t seq;

    if (!cursor_accept(&rest, START) || !cursor_until(&rest, cursor_of_string(",\"time\":\""), &digits) ||
        !text_to_u64(digits, &seq) || seq >= INT64_MAX ||
        !cursor_until(&rest, cursor_of_string("\",\"type\":\""), &when) || when.size >= sizeof time)
        return false;
    ret->seq = (int64_t)seq;
    return cursor_copy(&when, time, when.size) && rfc3339_parse(time, &ret->time_ms) &&
           cursor_until(&rest, cursor_of_string("\""), &ret->type);
}

bool audit_line_read(struct cursor line, struct audit_line *ret)
{
    struct cursor tail = line;

    if (line.size < TAIL_SIZE || !cursor_skip(&tail, line.size - TAIL_SIZE) ||
        !cursor_accept(&tail, PREVIOUS) || !cursor_slice(&tail, DIGITS, &ret->previous) ||
        !cursor_accept(&tail, "\""))
        return false;
    ret->hashed = cursor_of(line.data, line.size - tail.size);
    return cursor_accept(&tail, HASH) && cursor_slice(&tail, DIGITS, &ret->hash) &&
           cursor_equals(tail, "\"}") && read_start(line, ret);
}
