#include "api/e2b/create_options.h"
#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "api/e2b/idempotency.h"
#include "api/recorder.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/lifecycle.h"
#include "template/catalog.h"

static int create(struct request *request, int64_t default_timeout_s, struct receipt_row *receipt,
                  struct error *err)
{
    _auto_(create_order_free) struct create_order order = {0};
    _auto_buffer_ struct buffer answer = {0};
    int r = create_order_parse(request, default_timeout_s, &order, err);

    if (r < 0)
        return r;
    text_copy(order.options.key, sizeof order.options.key, request->key->id);

    _auto_sandbox_ struct sandbox *sandbox =
        sandbox_new(request->team, order.from, order.isolation, &order.options);
    _auto_json_ json_t *description = describe_connection(request, sandbox);
    json_write(&answer, description);
    if (receipt)
        receipt->answer = buffer_text(&answer);
    if ((r = sandbox_start(sandbox, order.origin, receipt, err)) < 0)
        return r;
    if (!order.origin)
        catalog_note_spawn(order.from);
    request->sandbox = take_pointer(&sandbox);
    json_object_update_new(recorder_facts(request), sandbox_audit_terms(request->sandbox));
    buffer_printf(&request->subject, "%s (%s)", template_alias_of(request->sandbox),
                  isolation_name(order.isolation));
    return replied(http_reply(request->http, 201, "application/json", buffer_cursor(&answer)));
}

static int create_v1(struct request *request, struct receipt_row *receipt, struct error *err)
{
    return create(request, 15, receipt, err);
}

static int create_v2(struct request *request, struct receipt_row *receipt, struct error *err)
{
    return create(request, 300, receipt, err);
}

int handle_create(struct request *request, struct error *err)
{
    return perform_once(request, create_v1, err);
}

int handle_create_v2(struct request *request, struct error *err)
{
    return perform_once(request, create_v2, err);
}
