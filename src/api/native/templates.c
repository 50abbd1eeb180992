#include "api/e2b/templates.h"

#include "api/native/handlers.h"
#include "base/text.h"
#include "sandbox/teams.h"
#include "sandbox/template_transit.h"
#include "sandbox/warm.h"
#include "sandbox/workshop.h"
#include "template/cache.h"
#include "template/image_details.h"

#define FILES "/files"

/* A command that was given as text is shown as that text. */
static json_t *describe_command(const json_t *arguments)
{
    bool is_text =
        json_array_size(arguments) == 4 && text_equal(json_string_value(json_array_get(arguments, 1)), "-l");
    _auto_buffer_ struct buffer text = {0};

    for (size_t i = is_text ? 3 : 0; i < json_array_size(arguments); i++)
        buffer_printf(&text, "%s%s", text.size > 0 ? " " : "",
                      json_string_value(json_array_get(arguments, i)));
    return json_bytes(buffer_cursor(&text));
}

static json_t *describe_row(const struct catalog_entry *entry, const struct tag *tag)
{
    struct sandbox_template *version = tag->version;
    const struct build *build = build_find(version->id);
    uint64_t size = 0;

    for (const struct sandbox_template *tree = template_tree(version); tree; tree = tree->below)
        size += tree->size;
    return json_pack("{so ss ss ss ss ss ss sI so sI sI so}", "id",
                     text_equal(tag->name, DEFAULT_TAG) ? json_string(entry->name)
                                                        : json_sprintf("%s:%s", entry->name, tag->name),
                     "name", entry->name, "tag", tag->name, "templateID", entry->id, "buildID",
                     public_build_id(version), "image", template_text(version, "image"), "digest",
                     template_text(version, "digest"), "sizeBytes", (json_int_t)size, "startCmd",
                     describe_command(json_object_get(version->details, "start")), "pool",
                     (json_int_t)tag->pool_size, "warm", (json_int_t)warm_count(version), "createdAt",
                     json_time(build              ? json_get_integer(build->record, "created_at_ms")
                               : version->is_tree ? entry->created_at_ms
                                                  : tag->assigned_at_ms));
}

int handle_template_rows(struct request *request, struct error *err)
{
    json_t *rows = json_array();

    list_for_each (struct catalog_entry, entry, &catalog, link)
        list_for_each (struct tag, tag, &entry->tags, link)
            if (text_equal(entry->team, request->team) || catalog_entry_is_base(entry))
                json_array_append_new(rows, describe_row(entry, tag));
    return replied(http_reply_json(request->http, 200, rows));
}

/* A failure after the first byte leaves the body unfinished, which is how the client learns of it. */
static int send_archive(struct http_exchange *http, struct tool *tool, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = source_next(&tool->run.output, &piece, err)) > 0) {
        if (!http->status)
            http_reply_start(http, 200, "application/x-tar", HTTP_LENGTH_UNKNOWN);
        if (http_write(&http->reply, piece) < 0)
            return error_set(err, -ECANCELED, "the client has stopped reading");
    }
    if (r < 0 || tool_finish(tool, NULL, err) < 0)
        return aide_failed(err);
    return http->status ? replied(http_write_last(&http->reply, (struct cursor){0}))
                        : guest_talks_nonsense(err);
}

int handle_export_template(struct request *request, struct error *err)
{
    const char *text = buffer_text(&request->path_name);
    _auto_template_ struct sandbox_template *version = NULL;
    _auto_(team_end_helper) struct team *helped = NULL;
    _auto_aide_ struct aide workshop = {0};
    _auto_tool_ struct tool tool = {0};

    if (catalog_resolve(request->team, text, &version, err) < 0 || template_bring(version, err) < 0)
        return err->code;

    const struct attachment parts[] = {attach_store(request->team),
                                       attach_view(template_tree(version)->id, NULL, FILES)};
    http_cancel_on_hangup(request->http);
    if (team_await_helper(team_find(request->team), &helped, err) < 0)
        return err->code;
    return workshop_start(&workshop, parts, ARRAY_SIZE(parts), err)
        ?: tool_start(&tool, &workshop, "export", json_pack("{ss ss ss so ss}", "root", FILES, "scratch", WORKSHOP_STORE, "name", template_text(version, "name"),
                          "config", config_from_details(version->details), "history_comment", "hutch template export"), err)
        ?: send_archive(request->http, &tool, err);
}

int read_pool_size(const struct request *request, const char *field, int64_t *ret, struct error *err)
{
    int64_t most = (int64_t)request->server->config.max_warm;

    if (json_field_integer(request->body, field, 0, most, ret, err) < 0)
        return error_set(
            err, -EINVAL,
            "a pool's size must be a whole number from 0 to %lld, the server's pool.max_per_template",
            (long long)most);
    return 0;
}

int handle_set_pool(struct request *request, struct error *err)
{
    const char *text = buffer_text(&request->path_name);
    _auto_template_ struct sandbox_template *version = NULL;
    struct template_name name;
    int64_t size = -1;

    if (request_read_json(request, err) < 0 || read_pool_size(request, "size", &size, err) < 0 ||
        catalog_resolve(request->team, text, &version, err) < 0 ||
        template_name_parse(request->team, text, &name, err) < 0)
        return err->code;
    if (size < 0)
        return error_set(err, -EINVAL, "size is missing: say how many sandboxes are to wait");
    return check_may_change(request, template_text(version, "templateID"), err) ?: catalog_set_pool(template_text(version, "templateID"), name.tag, (uint64_t)size, err)
               ?: replied(http_reply_empty(request->http, 204));
}

int handle_prune(struct request *request, struct error *err)
{
    struct pruned pruned;

    return cache_prune(0, &pruned, err)
               ?: replied(http_reply_json(request->http, 200,
                                          json_pack("{sI sI sI}", "freedBytes", (json_int_t)pruned.bytes,
                                                    "steps", (json_int_t)pruned.steps, "trees",
                                                    (json_int_t)pruned.trees)));
}
