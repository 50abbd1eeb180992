#include "audit/export/otlp.h"

#include "audit/export/attributes.h"
#include "audit/export/protobuf.h"
#include "audit/export/spans.h"
#include "audit/reading.h"
#include "base/clock.h"
#include "base/text.h"

#define WARNING_TYPES                                                                                        \
    "access.denied,audit.flood,audit.gap,export.drop,limit,network.denied,network.failed,rule.deny,"         \
    "tripwire.alert,tripwire.freeze,tripwire.kill," DAMAGED_TYPE

/* The numbers of opentelemetry-proto's fields. Logs and traces have the same envelope. */
enum {
    REQUEST_GROUP = 1,
    GROUP_RESOURCE = 1,
    GROUP_SCOPED = 2,
    RESOURCE_ATTRIBUTE = 1,
    SCOPED_SCOPE = 1,
    SCOPED_RECORD = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    REPLY_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,

    RECORD_TIME = 1,
    RECORD_SEVERITY = 2,
    RECORD_SEVERITY_TEXT = 3,
    RECORD_BODY = 5,
    RECORD_ATTRIBUTE = 6,
    RECORD_TRACE = 9,
    RECORD_SPAN = 10,
    RECORD_OBSERVED_TIME = 11,
    RECORD_EVENT_NAME = 12,
    BODY_STRING = 1,

    SPAN_TRACE = 1,
    SPAN_ID = 2,
    SPAN_PARENT = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START = 7,
    SPAN_END = 8,
    SPAN_ATTRIBUTE = 9,
    SPAN_DROPPED_ATTRIBUTES = 10,
    SPAN_LINK = 13,
    SPAN_STATUS = 15,
    STATUS_MESSAGE = 2,
    STATUS_CODE = 3,
};

enum {
    SEVERITY_INFO = 9,
    SEVERITY_WARN = 13,
    KIND_INTERNAL = 1,
    KIND_SERVER = 2,
    CODE_ERROR = 2
};

typedef void record_writer(struct buffer *out, const struct entry *entry, json_t *event, json_t *create);

/* One that cannot be parsed keeps what can be read without that. */
static json_t *parse_event(struct cursor line)
{
    struct audit_line record;
    char hash[SHA256_HEX_SIZE];
    struct error ignored;
    json_t *event;

    if (!line_is_sound(line, &record))
        return json_pack("{ss so so}", "type", DAMAGED_TYPE, "time", json_time(clock_unix_ms()), "hash",
                         json_string(sha256_hex(line, hash)));
    if (json_parse_long(line, &event, &ignored) == 0)
        return event;
    return json_pack("{so so so}", "type", json_bytes(record.type), "time", json_time(record.time_ms), "hash",
                     json_bytes(record.hash));
}

static int64_t time_of(const json_t *event)
{
    int64_t unix_ms = 0;

    rfc3339_parse(json_get_text(event, "time"), &unix_ms);
    return unix_ms;
}

static int64_t start_of(const json_t *event)
{
    const json_t *data = json_object_get(event, "data"), *duration = json_object_get(data, "duration_ms");
    int64_t start_ms = time_of(event) - (duration ? json_integer_value(duration)
                                                  : json_get_integer(json_object_get(event, "call"), "ms"));

    rfc3339_parse(json_get_text(data, "first_at"), &start_ms);
    return MIN_OF(start_ms, time_of(event));
}

static void add_time(struct buffer *out, unsigned field, int64_t unix_ms)
{
    protobuf_add_fixed64(out, field, (uint64_t)unix_ms * 1000000);
}

static void add_name(struct buffer *out, unsigned trace_field, unsigned span_field,
                     const struct span_name *name)
{
    protobuf_add_bytes(out, trace_field, cursor_of(name->trace, sizeof name->trace));
    protobuf_add_bytes(out, span_field, cursor_of(name->span, sizeof name->span));
}

static json_t *identify(const struct entry *entry, const json_t *event)
{
    return json_pack("{sO* sI sO* sO* sO*}", "hutch.type", json_object_get(event, "type"), "hutch.seq",
                     (json_int_t)entry->seq, "hutch.sandbox", json_object_get(event, "sandbox"),
                     "hutch.actor", json_object_get(event, "actor"), "hutch.key",
                     json_object_get(event, "key"));
}

static void write_log_record(struct buffer *out, const struct entry *entry, json_t *event, json_t *create)
{
    const char *type = json_get_text(event, "type");
    bool warns = audit_type_is_among(WARNING_TYPES, cursor_of_string(type)) ||
                 json_object_get(json_object_get(event, "data"), "error");
    const struct place place = place_of(event, create, NULL);
    _auto_json_ json_t *attributes = identify(entry, event);
    size_t record = protobuf_begin(out, SCOPED_RECORD);

    add_time(out, RECORD_TIME, time_of(event));
    add_time(out, RECORD_OBSERVED_TIME, time_of(event));
    protobuf_add_varint(out, RECORD_SEVERITY, warns ? SEVERITY_WARN : SEVERITY_INFO);
    protobuf_add_text(out, RECORD_SEVERITY_TEXT, warns ? "WARN" : "INFO");
    protobuf_add_text(out, RECORD_EVENT_NAME, type);

    size_t body = protobuf_begin(out, RECORD_BODY), text = protobuf_begin(out, BODY_STRING);
    text_add_bytes_as_unicode(out, buffer_cursor(&entry->line));
    protobuf_end(out, text);
    protobuf_end(out, body);

    json_object_set(attributes, "log.record.uid", json_object_get(event, "hash"));
    attributes_encode(out, RECORD_ATTRIBUTE, attributes);
    if (place.is_traced)
        add_name(out, RECORD_TRACE, RECORD_SPAN, &place.own);
    protobuf_end(out, record);
}

static const char *span_title(const char *type, const json_t *start)
{
    static const char *const titles[][2] = {{"sandbox.end", "sandbox"},
                                            {"process.end", "command"},
                                            {"terminal.end", "terminal"},
                                            {"cell.end", "cell"}};

    if (text_equal(json_get_text(start, "type"), "process.attach"))
        return "attach";
    for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
        if (text_equal(type, titles[i][0]))
            return titles[i][1];
    return type;
}

static void add_status(struct buffer *out, const char *type, const json_t *data)
{
    _auto_buffer_ struct buffer why = {0};

    if (json_object_get(data, "error"))
        buffer_add_text(&why, json_get_text(data, "error"));
    else if (type_ends_run(cursor_of_string(type)) && json_object_get(data, "signal"))
        buffer_printf(&why, "signal %lld", (long long)json_get_integer(data, "signal"));
    else if (json_get_integer(data, "exit_code") != 0)
        buffer_printf(&why, "exit code %lld", (long long)json_get_integer(data, "exit_code"));
    else if (json_get_integer(data, "status") >= 400)
        buffer_printf(&why, "status %lld", (long long)json_get_integer(data, "status"));
    else if (audit_type_is_among(WARNING_TYPES, cursor_of_string(type)))
        buffer_add_text(&why, *json_get_text(data, "reason") ? json_get_text(data, "reason") : type);
    else
        return;

    size_t status = protobuf_begin(out, SPAN_STATUS);
    protobuf_add_text(out, STATUS_MESSAGE, buffer_text(&why));
    protobuf_add_varint(out, STATUS_CODE, CODE_ERROR);
    protobuf_end(out, status);
}

static void add_times(struct buffer *out, const json_t *event, const json_t *start, bool is_root)
{
    const json_t *duration = json_object_get(json_object_get(event, "data"), "duration_ms");
    int64_t end_ms = time_of(event);

    /* The end of a run that no client heard may be recorded long after it. */
    if (start && duration && !is_root)
        end_ms = MIN_OF(end_ms, time_of(start) + json_integer_value(duration));
    add_time(out, SPAN_START, MIN_OF(start_of(start ?: event), end_ms));
    add_time(out, SPAN_END, end_ms);
}

static void write_span(struct buffer *out, const struct entry *entry, json_t *event, json_t *create)
{
    const char *type = json_get_text(event, "type");
    bool is_root = text_equal(type, "sandbox.end");
    _auto_json_ json_t *start = is_root                 ? json_incref(create)
                                : entry->start.size > 0 ? parse_event(buffer_cursor(&entry->start))
                                                        : NULL;
    const struct place place = place_of(event, create, start);

    if (!place.makes_span)
        return;

    _auto_json_ json_t *attributes = identify(entry, event), *data = json_object();
    size_t span = protobuf_begin(out, SCOPED_RECORD);

    add_name(out, SPAN_TRACE, SPAN_ID, &place.own);
    if (span_name_is_set(&place.parent))
        protobuf_add_bytes(out, SPAN_PARENT, cursor_of(place.parent.span, sizeof place.parent.span));
    protobuf_add_text(out, SPAN_NAME, span_title(type, start));
    protobuf_add_varint(out, SPAN_KIND,
                        start || json_object_get(event, "call") ? KIND_SERVER : KIND_INTERNAL);
    add_times(out, event, start, is_root);

    json_object_update(data, json_object_get(start, "data"));
    json_object_update(data, json_object_get(event, "data"));
    attributes_flatten(data, attributes);
    protobuf_add_varint(out, SPAN_DROPPED_ATTRIBUTES, attributes_encode(out, SPAN_ATTRIBUTE, attributes));
    if (span_name_is_set(&place.link)) {
        size_t link = protobuf_begin(out, SPAN_LINK);

        add_name(out, SPAN_TRACE, SPAN_ID, &place.link);
        protobuf_end(out, link);
    }
    add_status(out, type, json_object_get(event, "data"));
    protobuf_end(out, span);
}

static void write_records(const struct batch *batch, record_writer *write_one, struct buffer *out)
{
    _auto_json_ json_t *creates = json_object();

    for (size_t i = batch->first; i < batch->first + batch->count; i++) {
        const struct entry *entry = &batch->page->entries[i];
        _auto_json_ json_t *event = parse_event(buffer_cursor(&entry->line));
        const char *sandbox = json_get_text(event, "sandbox");
        const char *line = json_get_text(batch->page->creates, sandbox);

        if (*line && !json_object_get(creates, sandbox))
            json_object_set_new(creates, sandbox, parse_event(cursor_of_string(line)));
        write_one(out, entry, event, json_object_get(creates, sandbox));
    }
}

static void write_request(struct batch *batch, record_writer *write_one)
{
    _auto_json_ json_t *attributes =
        json_pack("{ss ss ss so}", "service.name", "hutch", "service.version", HUTCH_VERSION,
                  "service.instance.id", batch->server, "hutch.team", json_text(batch->page->team));
    struct buffer *out = &batch->body;
    size_t group = protobuf_begin(out, REQUEST_GROUP), resource = protobuf_begin(out, GROUP_RESOURCE);

    attributes_encode(out, RESOURCE_ATTRIBUTE, attributes);
    protobuf_end(out, resource);

    size_t scoped = protobuf_begin(out, GROUP_SCOPED), scope = protobuf_begin(out, SCOPED_SCOPE);
    protobuf_add_text(out, SCOPE_NAME, "hutch");
    protobuf_add_text(out, SCOPE_VERSION, HUTCH_VERSION);
    protobuf_end(out, scope);

    size_t without_records = out->size;
    write_records(batch, write_one, out);
    if (out->size == without_records) {
        buffer_truncate(out, 0);
        return;
    }
    protobuf_end(out, scoped);
    protobuf_end(out, group);
}

void otlp_write_logs(struct batch *batch)
{
    write_request(batch, write_log_record);
}

void otlp_write_traces(struct batch *batch)
{
    write_request(batch, write_span);
}

uint64_t otlp_count_rejected(struct cursor reply)
{
    struct cursor partial;
    uint64_t rejected;

    return protobuf_find_message(reply, REPLY_PARTIAL_SUCCESS, &partial) &&
                   protobuf_find_varint(partial, PARTIAL_SUCCESS_REJECTED, &rejected)
               ? rejected
               : 0;
}
