/* Lines of the audit trail, as the verifier and the exporters read them. Whoever edits a trail can seal it
 * too. */
#include "fuzz.h"

#include "audit/export/otlp.h"
#include "audit/export/protobuf.h"
#include "audit/export/webhook.h"
#include "audit/verifier.h"

static void export_line(struct cursor line, struct cursor start)
{
    static struct page page = {.team = "team", .count = 1};
    _auto_buffer_ struct buffer message = {0};
    char id[SHA256_HEX_SIZE];
    struct cursor group;

    buffer_add_cursor(&page.entries->line, line);
    buffer_add_cursor(&page.entries->start, start);
    page.creates = json_pack("{so}", "s", json_bytes(start));
    for (int is_log = 0; is_log < 2; is_log++) {
        struct batch batch = {.page = &page, .count = 1, .server = "http://localhost"};

        (is_log ? otlp_write_logs : otlp_write_traces)(&batch);
        require((!is_log && batch.body.size == 0) ||
                protobuf_find_message(buffer_cursor(&batch.body), 1, &group));
        buffer_free(&batch.body);
    }
    json_decref(page.creates);
    buffer_free(&page.entries->line);
    buffer_free(&page.entries->start);

    webhook_write(line, &message, id);
    require(strspn(id, "0123456789abcdef") == SHA256_HEX_SIZE - 1);
}

static bool verifies(struct cursor lines)
{
    struct verifier verifier = {0};
    struct error err = {0};

    for (struct cursor line; cursor_field(&lines, '\n', &line);)
        if (!accepted(verifier_take(&verifier, line, &err), &err))
            return false;
    return accepted(verifier_finish(&verifier, &err), &err);
}

static void seal_drafts(struct cursor drafts, struct buffer *out)
{
    struct chain chain = {0};

    memset(chain.hash, '0', CHAIN_HASH_SIZE - 1);
    for (struct cursor draft; cursor_field(&drafts, '\n', &draft);) {
        _auto_buffer_ struct buffer line = {0};

        audit_line_seal(draft, &chain, &line);
        buffer_add_text(out, out->size > 0 ? "\n" : "");
        buffer_add_cursor(out, buffer_cursor(&line));
    }
}

static bool run_lines(struct cursor input)
{
    struct cursor before = LITERAL("");

    for (struct cursor rest = input, line; cursor_field(&rest, '\n', &line); before = line)
        export_line(line, before);
    return verifies(input);
}

/* One byte that changes, anywhere, is found out. */
static bool run_drafts(struct cursor input)
{
    _auto_buffer_ struct buffer lines = {0};

    seal_drafts(input, &lines);
    if (lines.size == 0 || !run_lines(buffer_cursor(&lines)))
        return false;

    uint32_t chance = text_hash(buffer_text(&lines));
    lines.data[chance % lines.size] ^= 1 << (chance >> 29);
    require(!verifies(buffer_cursor(&lines)));
    return true;
}

static void add_drafts(struct buffer *out)
{
    add_json(
        out,
        "'time':'2025-01-02T03:04:05.678Z','type':'process.start','sandbox':'s','actor':'key','data':"
        "{'run':'r','argv':['sh',1.5],'o':{'a':null}},'call':{'ms':3,'traceparent':"
        "'00-0123456789abcdef0123456789abcdef-0123456789abcdef-01'}\n"
        "'time':'2025-01-02T03:04:06Z','type':'process.end','sandbox':'s','data':"
        "{'run':'r','duration_ms':9000000000000000000,'exit_code':1}\n"
        "'time':'2025-01-02T03:04:07Z','type':'audit.expire','data':{'through':0,'hash':'','error':'e'}");
}

static void sow_drafts(void)
{
    struct buffer seed = {0};

    add_drafts(&seed);
    sow_buffer(&seed);
}

static void sow_lines(void)
{
    _auto_buffer_ struct buffer drafts = {0};
    struct buffer seed = {0};

    add_drafts(&drafts);
    seal_drafts(buffer_cursor(&drafts), &seed);
    sow_buffer(&seed);
}

/* Any bytes may be an event's text, and the line stays one line of ASCII that holds them. */
static bool run_text(struct cursor input)
{
    _auto_buffer_ struct buffer draft = {0}, line = {0}, bytes = {0};
    json_t *data = json_object();
    struct audit_line record;

    audit_set_text(data, "command", input);
    audit_line_draft(&(struct audit_event){.team = "t", .type = "exec", .actor = "key", .data = data},
                     &draft);
    seal_drafts(buffer_cursor(&draft), &line);
    for (size_t i = 0; i < line.size; i++)
        require(line.data[i] >= ' ' && line.data[i] < 0x80);
    require(verifies(buffer_cursor(&line)) && audit_line_read(buffer_cursor(&line), &record));
    require(cursor_equals(record.type, "exec"));

    _auto_json_ json_t *event = json_loads(buffer_text(&line), JSON_ALLOW_NUL, NULL);
    const json_t *command = json_object_get(json_object_get(event, "data"), "command");
    text_add_unicode_as_bytes(&bytes, cursor_of(json_string_value(command), json_string_length(command)));
    require(command && same_bytes(buffer_cursor(&bytes), input));
    return true;
}

static void sow_text(void)
{
    sow(LITERAL("echo \"\xC3\xA9\xFF\",\"prev\":\"\n"));
}

/* A head as a user gives it, and a collector's reply. */
static bool run_answers(struct cursor input)
{
    uint64_t rejected = otlp_count_rejected(input);
    _auto_free_ char *text = take_text(&input);
    struct chain head;
    bool is_head = head_parse(text, &head);

    require(!is_head || (head.seq >= 0 && strstr(text, head.hash)));
    return is_head || rejected > 0;
}

static void sow_answers(void)
{
    sow(LITERAL(" 12:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\n"));
    sow(LITERAL("\x15\0\0\0\0\x0A\7\x12\2no\x08\xAC\2"));
}

FUZZ_TARGET(audit, 500, {'l', run_lines, sow_lines}, {'d', run_drafts, sow_drafts}, {'t', run_text, sow_text},
            {'a', run_answers, sow_answers})
