#include "api/access.h"
#include "api/native/handlers.h"
#include "audit/reading.h"
#include "base/text.h"
#include "fleet/headers.h"
#include "sandbox/teams.h"

#include <inttypes.h>
#include <stdio.h>

#define PAGE_EVENTS_MAX 1000

/* A misspelt filter must not pass for one that matches all. */
static int read_team(const struct request *request, const char *known, const char **ret, struct error *err)
{
    const char *name, *value;

    for (struct cursor pairs = buffer_cursor(&request->query.pairs); query_next(&pairs, &name, &value);) {
        struct cursor rest = cursor_of_string(known), word;
        bool found = false;

        while (!found && cursor_field(&rest, ',', &word))
            found = cursor_equals(cursor_trim(word), name);
        if (!found)
            return error_set(err, -EINVAL, "there is no parameter \"%.100s\" here: it takes %s", name, known);
    }
    if (!text_equal(query_get(&request->query, "node") ?: audit_node ?: "", audit_node ?: ""))
        return error_set(err, -EINVAL, "this server is not the node \"%.100s\": ask a fleet's gateway",
                         query_get(&request->query, "node"));
    *ret = query_get(&request->query, "team") ?: request->team;
    if (!text_equal(*ret, request->team) && access_require(request, MAY_OPERATE, err) < 0)
        return err->code;
    return team_find(*ret)
               ? 0
               : error_set(err, -ENOENT, "team \"%.100s\" was not found: \"hutch usage\" lists them", *ret);
}

static void page_free(struct audit_page *page)
{
    buffer_free(&page->lines);
}

static void add_number(struct request *request, const char *header, int64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRId64, number);
    http_reply_add_header(request->http, header, text);
}

int handle_audit_events(struct request *request, struct error *err)
{
    const struct query *query = &request->query;
    _auto_(page_free) struct audit_page page = {
        .sandbox = query_get(query, "sandbox"), .types = query_get(query, "type"), .limit = PAGE_EVENTS_MAX};
    const char *since = query_get(query, "since");
    const int64_t began_ms = clock_unix_ms();

    if (since && !rfc3339_parse(since, &page.since_ms))
        return error_set(err, -EINVAL, "since must be a time such as 2030-01-31T12:00:00Z");
    if (query_get(query, "after") && query_get(query, "before"))
        return error_set(err, -EINVAL, "after reads forwards and before backwards: give one");
    if (read_team(request, "team, sandbox, type, since, after, before, limit, node", &page.team, err) < 0 ||
        query_get_integer(query, "after", 0, INT64_MAX - 1, &page.after, err) < 0 ||
        query_get_integer(query, "before", 1, INT64_MAX, &page.before, err) < 0 ||
        query_get_integer(query, "limit", 1, PAGE_EVENTS_MAX, &page.limit, err) < 0 ||
        audit_read_page(&page, err) < 0)
        return err->code;
    add_number(request, "Hutch-After", page.after);
    if (page.before)
        add_number(request, "Hutch-Before", page.before);
    if (audit_node) {
        add_number(request, HEADER_CLOCK, began_ms);
        add_number(request, HEADER_REACHED, page.reached_ms);
    }
    http_reply_add_header(request->http, "Hutch-More", page.has_more ? "true" : "false");
    return replied(http_reply(request->http, 200, "application/x-ndjson", buffer_cursor(&page.lines)));
}

int handle_audit_head(struct request *request, struct error *err)
{
    struct chain head;
    const char *team;

    if (read_team(request, "team, node", &team, err) < 0 || audit_read_head(team, &head, err) < 0)
        return err->code;
    return replied(http_reply_json(
        request->http, 200,
        json_pack("{ss so}", "team", team, "head", json_sprintf("%" PRId64 ":%s", head.seq, head.hash))));
}

int handle_audit_output(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer output = {0};
    const char *team;
    uint64_t seq;

    if (read_team(request, "team, node", &team, err) < 0 ||
        (text_to_u64(buffer_cursor(&request->path_name), &seq) &&
         audit_read_output(team, (int64_t)seq, &output, err) < 0))
        return err->code;
    if (output.size == 0)
        return error_set(err, -ENOENT, "no output is kept with event \"%.30s\"",
                         buffer_text(&request->path_name));
    http_reply_add_header(request->http, "X-Content-Type-Options", "nosniff");
    return replied(http_reply(request->http, 200, "application/octet-stream", buffer_cursor(&output)));
}
