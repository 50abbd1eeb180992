#include "sandbox.h"

#include "base/file.h"
#include "base/memory.h"
#include "control.h"
#include "pace.h"

#include <fcntl.h>
#include <stdio.h>

#define FIELDS "E2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: %d\r\nX-Access-Token: %s\r\n"
#define DATA_PLANE_PORT 49983
#define INTERPRETER_PORT 49999

int sandbox_create(struct client *client, struct sandbox *ret, struct error *err)
{
    return sandbox_create_with(client, "", ret, err);
}

int sandbox_adopt(struct client *client, json_t *description, struct sandbox *ret, struct error *err)
{
    const char *id, *token, *isolation;

    if (json_unpack(description, "{ss ss ss}", "sandboxID", &id, "envdAccessToken", &token, "isolation",
                    &isolation) < 0)
        return error_set(err, -EPROTO, "a new sandbox came without its id, token or tier");

    ret->client = client;
    snprintf(ret->path, sizeof ret->path, "/sandboxes/%s", id);
    snprintf(ret->isolation, sizeof ret->isolation, "%s", isolation);
    snprintf(ret->fields, sizeof ret->fields, FIELDS, id, DATA_PLANE_PORT, token);
    snprintf(ret->interpreter_fields, sizeof ret->interpreter_fields, FIELDS, id, INTERPRETER_PORT, token);
    return 0;
}

static int create(struct client *client, const char *template, const char *options, struct sandbox *ret,
                  struct error *err)
{
    _auto_free_ char *body =
        xasprintf("{\"templateID\":\"%s\"," SANDBOX_TIMEOUT "%s%s}", template, *options ? "," : "", options);
    _auto_json_ json_t *reply = NULL;

    if (control_call(client, &(struct call){"POST", "/v2/sandboxes", body, 201}, &reply, err) < 0) {
        error_prepend(err, "cannot create a sandbox");
        return err->code;
    }
    return sandbox_adopt(client, reply, ret, err);
}

int sandbox_create_with(struct client *client, const char *options, struct sandbox *ret, struct error *err)
{
    return create(client, "base", options, ret, err);
}

int sandbox_create_from(struct client *client, const char *template, struct sandbox *ret, struct error *err)
{
    return create(client, template, "", ret, err);
}

int sandbox_upload(const struct sandbox *sandbox, const char *from, const char *to, struct error *err)
{
    _auto_buffer_ struct buffer content = {0}, reply = {0};
    _auto_free_ char *target = xasprintf("/files?path=%s", to);

    int r = file_read(AT_FDCWD, from, GIB, &content);
    if (r < 0)
        return error_system(err, r, "read %s", from);

    struct request request = {"POST", target, sandbox->fields, "application/octet-stream",
                              .body = buffer_cursor(&content)};
    if (client_send(sandbox->client, &request, err) < 0 || client_expect(sandbox->client, 200, err) < 0 ||
        client_read_body(sandbox->client, &reply, err) < 0) {
        error_prepend(err, "cannot upload %s", from);
        return err->code;
    }
    return 0;
}

int sandbox_kill(struct sandbox *sandbox, struct error *err)
{
    struct client *client = take_pointer(&sandbox->client);

    if (client && control_call(client, &(struct call){"DELETE", sandbox->path, NULL, 204}, NULL, err) < 0) {
        error_prepend(err, "cannot kill %s", sandbox->path);
        return err->code;
    }
    return 0;
}

void sandbox_discard(struct sandbox *sandbox)
{
    struct error err;

    if (sandbox_kill(sandbox, &err) < 0)
        fprintf(stderr, "hutch-bench: %s\n", err.message);
}

int fleet_grow(struct fleet *fleet, struct client *client, size_t count, struct error *err)
{
    return fleet_grow_with(fleet, client, "", count, err);
}

int fleet_grow_with(struct fleet *fleet, struct client *client, const char *options, size_t count,
                    struct error *err)
{
    size_t wanted = fleet->count + count;

    fleet->sandboxes = xrealloc(fleet->sandboxes, wanted * sizeof *fleet->sandboxes);
    for (; fleet->count < wanted; fleet->count++) {
        if (check_interrupt(err) < 0 ||
            sandbox_create_with(client, options, &fleet->sandboxes[fleet->count], err) < 0) {
            error_prepend(err, "with %zu sandboxes live", fleet->count);
            return err->code;
        }
    }
    return 0;
}

void fleet_discard(struct fleet *fleet)
{
    struct error err;

    for (size_t i = 0; i < fleet->count; i++) {
        if (sandbox_kill(&fleet->sandboxes[i], &err) == 0)
            continue;
        fprintf(stderr, "hutch-bench: %s\n", err.message);
        if (err.code != -EPROTO) /* The server is gone or stuck. */
            break;
    }
    free(fleet->sandboxes);
    *fleet = (struct fleet){0};
}
