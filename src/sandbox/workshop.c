#include "sandbox/workshop.h"

#include "base/text.h"
#include "sandbox/network.h"
#include "sandbox/sandbox.h"
#include "wire/egress.h"

#define MESSAGE_SIZE_MAX (2 * MIB)
#define WORKSHOP_ROOTS "/etc/ssl/certs/ca-certificates.crt"

struct attachment attach_part(const char *id, enum part part, const char *path)
{
    struct attachment attachment = {.kind = ATTACH_PART, .part = part};

    text_copy(attachment.id, sizeof attachment.id, id);
    text_copy(attachment.path, sizeof attachment.path, path);
    return attachment;
}

struct attachment attach_store(const char *team)
{
    char id[CACHE_KEY_SIZE];

    cache_key_of(json_pack("[s]", team), id);
    id[SANDBOX_ID_SIZE - 1] = '\0';
    return attach_part(id, PART_STORE, WORKSHOP_STORE);
}

struct attachment attach_view(const char *tree, const char *snapshot_id, const char *path)
{
    struct attachment attachment = {.kind = snapshot_id ? ATTACH_SNAPSHOT : ATTACH_TEMPLATE, .is_bare = true};

    text_copy(attachment.id, sizeof attachment.id, snapshot_id ?: "");
    text_copy(attachment.tree, sizeof attachment.tree, tree);
    text_copy(attachment.path, sizeof attachment.path, path);
    return attachment;
}

int workshop_start(struct aide *workshop, const struct attachment *attachments, size_t count,
                   struct error *err)
{
    return aide_start_on(workshop, ISOLATION_CONTAINER, WORKSHOP_TEMPLATE, attachments, count, err);
}

int workshop_connect(struct aide *workshop, const char *team, struct error *err)
{
    workshop->has_network = true;
    return network_attach_puller(workshop->id, team, err);
}

json_t *order_with_route(json_t *order)
{
    json_object_update_new(order, json_pack("{ss ss ss}", "insecure", this_server->config.builds.insecure,
                                            "proxy", PULL_PROXY_URL, "roots", WORKSHOP_ROOTS));
    return order;
}

static void take_line(struct tool *tool)
{
    _auto_json_ json_t *message = NULL;
    struct error ignored;

    if (json_parse(buffer_cursor(&tool->line), &message, &ignored) < 0) {
        keep_tail(&tool->run.said, buffer_cursor(&tool->line), ERROR_MESSAGE_SIZE);
    } else if (json_object_get(message, "result") || json_object_get(message, "error")) {
        json_decref(tool->last_message);
        tool->last_message = take_pointer(&message);
    } else if (tool->listener) {
        tool->listener->hear(tool->listener, message);
    }
    buffer_truncate(&tool->line, 0);
}

static void hear(struct run *run, struct cursor bytes)
{
    struct tool *tool = container_of(run, struct tool, run);

    for (struct cursor line; cursor_until(&bytes, cursor_of_string("\n"), &line);) {
        buffer_add_cursor(&tool->line, line);
        take_line(tool);
    }
    if (tool->line.size < MESSAGE_SIZE_MAX)
        buffer_add_cursor(&tool->line, bytes);
}

int tool_start(struct tool *tool, struct aide *workshop, const char *command, json_t *order,
               struct error *err)
{
    const struct build_config *config = &this_server->config.builds;
    _auto_buffer_ struct buffer variable = {0};

    json_object_update_new(order, json_pack("{sI sI}", "max_size", (json_int_t)config->max_size, "max_files",
                                            (json_int_t)config->max_files));
    buffer_add_text(&variable, "HUTCH_ORDER=");
    json_write(&variable, order);
    json_decref(order);
    buffer_add_u8(&variable, 0);
    tool->run.hear = hear;
    if (run_start(
            &tool->run, workshop->channel, json_pack("[ss]", IMAGES_PROGRAM, command),
            (struct command){.user = "root", .cwd = "/", .envs = buffer_cursor(&variable), .has_stdin = true},
            err) < 0)
        return aide_failed(err);
    return 0;
}

int tool_finish(struct tool *tool, json_t **ret_result, struct error *err)
{
    int r = run_finish(&tool->run, err);
    const char *failure = json_string_value(json_object_get(tool->last_message, "error"));
    json_t *result = json_object_get(tool->last_message, "result");

    if (failure)
        return error_set(err, -EINVAL, "%s", failure);
    if (r < 0)
        return aide_failed(err);
    if (!json_is_object(result))
        return guest_talks_nonsense(err);
    if (ret_result)
        *ret_result = json_incref(result);
    return 0;
}

int tool_error_code(const struct tool *tool)
{
    return (int)json_get_integer(tool->last_message, "code");
}

void tool_close(struct tool *tool)
{
    run_close(&tool->run);
    buffer_free(&tool->line);
    json_decref(take_pointer(&tool->last_message));
}

int tool_run(struct aide *workshop, const char *command, json_t *order, struct tool_listener *listener,
             json_t **ret_result, struct error *err)
{
    _auto_tool_ struct tool tool = {.listener = listener};

    return tool_start(&tool, workshop, command, order, err) ?: tool_finish(&tool, ret_result, err);
}
