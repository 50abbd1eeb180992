#include "api/e2b/handlers.h"
#include "api/e2b/templates.h"
#include "base/text.h"
#include "store/build_lines.h"

#define LINES_MAX 100

int find_build(const struct request *request, struct build **ret, struct error *err)
{
    struct catalog_entry *entry;
    int r = find_template(request, buffer_text(&request->path_name), &entry, err);

    if (r < 0)
        return r;
    if (!(*ret = build_find(buffer_text(&request->path_item))) || !text_equal((*ret)->template_id, entry->id))
        return error_set(err, -ENOENT, "build \"%.100s\" of the template %s was not found",
                         buffer_text(&request->path_item), entry->name);
    return 0;
}

/* A filter is a list with commas, or the parameter repeated. One that is absent lets all pass. */
static bool passes(const struct query *query, const char *filter, const json_t *words)
{
    const char *name, *value;

    for (struct cursor pairs = buffer_cursor(&query->pairs); query_next(&pairs, &name, &value);)
        for (struct cursor rest = cursor_of_string(value), wanted;
             text_equal(name, filter) && cursor_field(&rest, ',', &wanted);)
            for (size_t i = 0; i < json_array_size(words); i++)
                if (cursor_equals(wanted, json_string_value(json_array_get(words, i))))
                    return true;
    return !query_get(query, filter);
}

int page_of_builds(struct request *request, const char *template_id, json_t **ret, struct error *err)
{
    int64_t limit, until_ms;

    if (read_page(request, &limit, &until_ms, err) < 0)
        return err->code;
    *ret = json_array();
    for (struct list *link = builds.previous; link != &builds; link = link->previous) {
        const struct build *build = container_of(link, struct build, link);
        _auto_json_ json_t *status = json_pack("[s]", build_status_name(build->status));
        int64_t created_ms = json_get_integer(build->record, "created_at_ms");

        if (!text_equal(build->template_id, template_id) || created_ms > until_ms ||
            !passes(&request->query, "statuses", status) ||
            !passes(&request->query, "tags", json_object_get(build->record, "tags")))
            continue;
        if ((int64_t)json_array_size(*ret) == limit) {
            set_next_token(request, created_ms);
            break;
        }
        json_array_append_new(*ret, describe_build(build));
    }
    return 0;
}

int handle_list_builds(struct request *request, struct error *err)
{
    struct catalog_entry *entry;
    json_t *page = NULL;

    if (find_template(request, buffer_text(&request->path_name), &entry, err) < 0 ||
        page_of_builds(request, entry->id, &page, err) < 0)
        return err->code;
    return replied(http_reply_json(request->http, 200, page));
}

static int read_lines(const struct request *request, struct build_line_query query, json_t *out,
                      struct error *err)
{
    const char *level = query_get(&request->query, "level") ?: "debug";

    query.build_id = buffer_text(&request->path_item);
    query.limit = LINES_MAX;
    if (!log_level_parse(level, &query.least_level))
        return error_set(err, -EINVAL, "level must be debug, info, warn or error");
    return query_get_integer(&request->query, "limit", 0, LINES_MAX, &query.limit, err)
               ?: store_read_build_lines(&query, out, err);
}

/* The status is read before the lines, so whoever sees the end has been offered them all. */
int handle_build_status(struct request *request, struct error *err)
{
    struct build_line_query query = {.until_ms = INT64_MAX};
    struct build *build;
    const char *item;
    json_t *figures;

    if (query_get_integer(&request->query, "logsOffset", 0, INT32_MAX, &query.offset, err) < 0 ||
        find_build(request, &build, err) < 0)
        return err->code;

    json_t *entries = json_array(), *texts = json_array(), *progress = json_array();
    _auto_json_ json_t *answer =
        json_pack("{ss ss ss so so so sO* sO*}", "templateID", build->template_id, "buildID", build->id,
                  "status", build_status_name(build->status), "logEntries", entries, "logs", texts,
                  "progress", progress, "reason", json_object_get(build->record, "reason"), "digest",
                  json_object_get(build->record, "digest"));

    json_object_foreach (build->progress, item, figures)
        json_array_append(progress, figures);
    if (read_lines(request, query, entries, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append(texts, json_object_get(json_array_get(entries, i), "message"));
    return replied(http_reply_json(request->http, 200, take_pointer(&answer)));
}

int handle_build_logs(struct request *request, struct error *err)
{
    const char *direction = query_get(&request->query, "direction") ?: "forward";
    struct build_line_query query = {.until_ms = INT64_MAX,
                                     .newest_first = text_equal(direction, "backward")};
    _auto_json_ json_t *entries = json_array();
    struct build *build;

    if (!query.newest_first && !text_equal(direction, "forward"))
        return error_set(err, -EINVAL, "direction must be forward or backward");
    return query_get_integer(&request->query, "cursor", 0, INT64_MAX, query.newest_first ? &query.until_ms : &query.from_ms, err)
               ?: find_build(request, &build, err) ?: read_lines(request, query, entries, err)
               ?: replied(http_reply_json(request->http, 200, json_pack("{sO}", "logs", entries)));
}
