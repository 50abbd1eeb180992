#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "api/e2b/search.h"
#include "base/text.h"
#include "sandbox/fence.h"

#include <inttypes.h>
#include <stdio.h>

#define PAGE_SIZE_MAX 100

struct filter {
    const char *team;
    struct query metadata;
    bool running;
    bool paused;
    const char *template_name;
    const char *search;
    int64_t started_from_ms; /* both inclusive */
    int64_t started_until_ms;
    bool oldest_first;
    int64_t limit;
};

static void filter_free(struct filter *filter)
{
    query_free(&filter->metadata);
}

/* The SDKs encode each key and value once more than a query needs. A client that does not is understood too.
 */
static bool same_text(const char *stored, const char *asked)
{
    _auto_buffer_ struct buffer decoded = {0};

    if (url_decode(&decoded, cursor_of_string(asked), false))
        asked = buffer_text(&decoded);
    return text_equal(stored, asked);
}

static bool has_metadata(const struct sandbox *sandbox, const char *wanted_key, const char *wanted_value)
{
    const char *key;
    json_t *value;

    json_object_foreach (sandbox->options.metadata, key, value)
        if (same_text(key, wanted_key))
            return same_text(json_string_value(value), wanted_value);
    return false;
}

static bool is_made_from(const struct sandbox *sandbox, const char *name)
{
    char wanted[SNAPSHOT_NAME_SIZE], its[SNAPSHOT_NAME_SIZE];

    if (text_equal(name, template_id_of(sandbox)))
        return true;
    return snapshot_name_parse(sandbox->team, name, wanted) &&
           snapshot_name_parse(sandbox->team, template_alias_of(sandbox), its) && text_equal(wanted, its);
}

static bool matches(const struct filter *filter, const struct sandbox *sandbox)
{
    struct cursor pairs = buffer_cursor(&filter->metadata.pairs);

    if (!text_equal(sandbox->team, filter->team) || sandbox->state == SANDBOX_STARTING ||
        sandbox_is_arriving(sandbox) || !(sandbox_is_paused(sandbox) ? filter->paused : filter->running) ||
        sandbox->started_at_ms < filter->started_from_ms ||
        sandbox->started_at_ms > filter->started_until_ms ||
        (filter->template_name && !is_made_from(sandbox, filter->template_name)) ||
        (filter->search && !sandbox_matches_search(sandbox, filter->search)))
        return false;
    for (const char *key, *value; query_next(&pairs, &key, &value);)
        if (!has_metadata(sandbox, key, value))
            return false;
    return true;
}

static int read_states(const struct query *query, struct filter *filter, struct error *err)
{
    struct cursor pairs = buffer_cursor(&query->pairs);

    for (const char *name, *value; query_next(&pairs, &name, &value);) {
        for (struct cursor list = cursor_of_string(value), state;
             text_equal(name, "state") && cursor_field(&list, ',', &state);) {
            if (cursor_equals(state, "running"))
                filter->running = true;
            else if (cursor_equals(state, "paused"))
                filter->paused = true;
            else
                return error_set(err, -EINVAL, "state must be running, paused or both, separated by a comma");
        }
    }
    if (!filter->running && !filter->paused)
        filter->running = filter->paused = true;
    return 0;
}

static int read_search(const struct query *query, struct filter *filter, struct error *err)
{
    size_t words = 0;

    filter->search = query_get(query, "search");
    for (struct cursor rest = cursor_of_string(filter->search ?: ""), word; cursor_field(&rest, ' ', &word);)
        words += word.size > 0;
    if (words > SEARCH_WORDS_MAX || (words > 0 && strlen(filter->search) > SEARCH_SIZE_MAX))
        return error_set(err, -EINVAL, "a search may have %d words and %d bytes", SEARCH_WORDS_MAX,
                         SEARCH_SIZE_MAX);
    return 0;
}

/* A token is the start time of the first sandbox of its page, so it stays good while sandboxes come and go.
 */
static int read_paging(const struct query *query, struct filter *filter, struct error *err)
{
    const char *order = query_get(query, "order") ?: "desc", *after = query_get(query, "startedAfter"),
               *token = query_get(query, "nextToken");
    int64_t token_ms = 0;

    if (!text_equal(order, "asc") && !text_equal(order, "desc"))
        return error_set(err, -EINVAL, "order must be asc or desc");
    filter->oldest_first = text_equal(order, "asc");
    if (after && !rfc3339_parse(after, &filter->started_from_ms))
        return error_set(err, -EINVAL, "startedAfter must be a time such as 2025-01-31T12:00:00Z");
    if (token && *token) {
        if (query_get_integer(query, "nextToken", 0, INT64_MAX, &token_ms, err) < 0)
            return error_set(err, -EINVAL, "nextToken must be the X-Next-Token of the page before");
        if (filter->oldest_first)
            filter->started_from_ms = MAX_OF(filter->started_from_ms, token_ms);
        else
            filter->started_until_ms = token_ms;
    }
    return query_get_integer(query, "limit", 1, PAGE_SIZE_MAX, &filter->limit, err);
}

static int reply_page(struct request *request, struct filter *filter, struct error *err)
{
    int r =
        query_parse(cursor_of_string(query_get(&request->query, "metadata") ?: ""), &filter->metadata, err);

    if (r < 0)
        return r;
    filter->team = request->team;

    json_t *page = json_array();
    for (struct list *link = &sandboxes;
         (link = filter->oldest_first ? link->next : link->previous) != &sandboxes;) {
        const struct sandbox *sandbox = container_of(link, struct sandbox, by_age);
        char token[24];

        if (!matches(filter, sandbox))
            continue;
        if ((int64_t)json_array_size(page) == filter->limit) {
            snprintf(token, sizeof token, "%" PRId64, sandbox->started_at_ms);
            http_reply_add_header(request->http, "X-Next-Token", token);
            break;
        }
        json_array_append_new(page, describe_listed(sandbox));
    }
    return replied(http_reply_json(request->http, 200, page));
}

int handle_list_v2(struct request *request, struct error *err)
{
    const char *template_name = query_get(&request->query, "template");
    _auto_(filter_free) struct filter filter = {.template_name =
                                                    template_name && *template_name ? template_name : NULL,
                                                .started_until_ms = INT64_MAX,
                                                .limit = PAGE_SIZE_MAX};
    int r;

    if ((r = read_search(&request->query, &filter, err)) < 0 ||
        (r = read_states(&request->query, &filter, err)) < 0 ||
        (r = read_paging(&request->query, &filter, err)) < 0)
        return r;
    return reply_page(request, &filter, err);
}

int handle_list(struct request *request, struct error *err)
{
    _auto_(filter_free) struct filter filter = {
        .running = true, .started_until_ms = INT64_MAX, .limit = INT64_MAX};

    return reply_page(request, &filter, err);
}
