#include "sandbox/lifecycle.h"

#include "base/file.h"
#include "base/text.h"
#include "sandbox/warden_client.h"

#define ID_LIST_SIZE_MAX (16 * MIB)

static int load(const struct sandbox_row *row, void *unused, struct error *err)
{
    const struct sandbox_template *from = template_find(row->template_id);
    struct sandbox_options options;
    enum sandbox_state state;
    enum isolation isolation;

    if (!from || !sandbox_state_parse(row->state, &state) || !isolation_parse(row->isolation, &isolation))
        return error_set(
            err, -EBADMSG,
            "sandbox %s has a template, state or tier that this hutch does not know: upgrade hutch", row->id);
    if (options_decode(row->options, &options, err) < 0) {
        error_prepend(err, "cannot load sandbox %s", row->id);
        return err->code;
    }

    _auto_sandbox_ struct sandbox *sandbox = sandbox_new(row->team, from, isolation, &options);
    text_copy(sandbox->id, sizeof sandbox->id, row->id);
    text_copy(sandbox->access_token, sizeof sandbox->access_token, row->access_token);
    text_copy(sandbox->traffic_token, sizeof sandbox->traffic_token, row->traffic_token);
    sandbox->state = state;
    sandbox->started_at_ms = row->started_at_ms;
    sandbox->end_at_ms = row->end_at_ms;
    sandbox->sent_bytes = row->sent_bytes;
    registry_add(sandbox);
    return 0;
}

static int list_warden_sandboxes(struct buffer *ret, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;

    warden_send(&call, warden_request_for(WARDEN_LIST, ""));
    int r = warden_wait(&call, err);
    if (r == 0 && (r = fd_read_all(call.fds[0], ID_LIST_SIZE_MAX, ret)) < 0)
        return error_system(err, r, "read the warden's list of sandboxes");
    return r;
}

static int destroy_unknown(struct error *err)
{
    _auto_buffer_ struct buffer ids = {0};
    int r = list_warden_sandboxes(&ids, err);
    const char *id;

    for (struct cursor rest = buffer_cursor(&ids); r == 0 && cursor_string(&rest, &id);) {
        _auto_sandbox_ struct sandbox *known = registry_find(id);

        if (!known && warden_ask(WARDEN_DESTROY, id, err) < 0)
            log_error("%s", err->message);
    }
    return r;
}

int sandboxes_recover(struct error *err)
{
    _auto_buffer_ struct buffer ids = {0};
    const char *id;
    int r;

    if ((r = store_each_sandbox(load, NULL, err)) < 0 || (r = destroy_unknown(err)) < 0)
        return r;

    registry_list_ids(&ids);
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find(id);

        /* It stays listed, so that it can be killed, and the others are served. */
        if (sandbox && sandbox_adopt(sandbox, err) < 0)
            log_error("cannot take over sandbox %s: %s", id, err->message);
    }
    return 0;
}
