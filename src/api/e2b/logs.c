#include "api/e2b/handlers.h"
#include "base/text.h"
#include "sandbox/journal.h"
#include "store/store.h"

#include <inttypes.h>

#define PAGE_SIZE_MAX 1000

static void add_entry(const struct event_row *row, void *entries)
{
    json_array_append_new(entries, json_pack("{so so ss s{so ss ss}}", "timestamp", json_time(row->time_ms),
                                             "message", json_text(row->message), "level", row->level,
                                             "fields", "seq", json_sprintf("%" PRId64, row->sequence),
                                             "action", row->action, "actor", row->actor));
}

static int read_entries(struct request *request, struct event_query *query, json_t *entries,
                        struct error *err)
{
    query->sandbox_id = request->sandbox->id;
    query->limit = PAGE_SIZE_MAX;
    if (query_get_integer(&request->query, "limit", 0, PAGE_SIZE_MAX, &query->limit, err) < 0)
        return err->code;
    journal_flush();
    return store_each_event(query, add_entry, entries, err);
}

int handle_logs(struct request *request, struct error *err)
{
    _auto_json_ json_t *entries = json_array();
    struct event_query query = {.until_ms = INT64_MAX};
    json_t *entry;
    size_t i;

    if (query_get_integer(&request->query, "start", 0, INT64_MAX, &query.from_ms, err) < 0 ||
        read_entries(request, &query, entries, err) < 0)
        return err->code;

    json_t *lines = json_array();
    json_array_foreach (entries, i, entry) {
        _auto_json_ json_t *flat = json_copy(entry);
        _auto_buffer_ struct buffer line = {0};

        json_object_update(flat, json_object_get(entry, "fields"));
        json_object_del(flat, "fields");
        json_write(&line, flat);
        json_array_append_new(lines, json_pack("{sO ss}", "timestamp", json_object_get(entry, "timestamp"),
                                               "line", buffer_text(&line)));
    }
    return replied(
        http_reply_json(request->http, 200, json_pack("{so sO}", "logs", lines, "logEntries", entries)));
}

int handle_logs_v2(struct request *request, struct error *err)
{
    const char *direction = query_get(&request->query, "direction") ?: "forward",
               *level_name = query_get(&request->query, "level") ?: "debug";
    _auto_json_ json_t *entries = json_array();
    struct event_query query = {.until_ms = INT64_MAX,
                                .containing = query_get(&request->query, "search"),
                                .newest_first = text_equal(direction, "backward")};
    enum log_level level;

    if (!query.newest_first && !text_equal(direction, "forward"))
        return error_set(err, -EINVAL, "direction must be forward or backward");
    if (!log_level_parse(level_name, &level))
        return error_set(err, -EINVAL, "level must be debug, info, warn or error");
    query.least_level = (int)level;
    if (query_get_integer(&request->query, "cursor", 0, INT64_MAX,
                          query.newest_first ? &query.until_ms : &query.from_ms, err) < 0 ||
        query_get_integer(&request->query, "after", 0, INT64_MAX, &query.after_sequence, err) < 0 ||
        read_entries(request, &query, entries, err) < 0)
        return err->code;
    return replied(http_reply_json(request->http, 200, json_pack("{sO}", "logs", entries)));
}
