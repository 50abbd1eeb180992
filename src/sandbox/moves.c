/* How a move ends: settled, discarded, or cut short by a crash. */
#include "sandbox/moves.h"

#include "audit/flood.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/journal.h"
#include "sandbox/parking.h"
#include "store/store.h"

static int store_without_fence(struct sandbox *sandbox, struct error *err)
{
    struct passage *passage = &sandbox->options.passage;
    _auto_buffer_ struct buffer encoded = {0};
    struct sandbox_options lifted = sandbox->options;

    /* Calls must go on seeing the fence until this is stored. */
    *lifted.passage.ticket = '\0';
    lifted.passage.parcel = NULL;
    options_encode(&lifted, &encoded);
    if (store_update_options(sandbox->id, buffer_text(&encoded), err) < 0)
        return err->code;
    *passage->ticket = '\0';
    json_decref(take_pointer(&passage->parcel));
    return 0;
}

int sandbox_lift_fence(struct sandbox *sandbox, struct error *err)
{
    if (store_without_fence(sandbox, err) < 0)
        return err->code;
    sandbox_plan(sandbox);
    sandbox_pay_owed_time(sandbox);
    return 0;
}

static void record(const struct sandbox *sandbox, const char *type, json_t *parcel)
{
    audit_record(sandbox_event(
        sandbox, type, "server",
        json_pack("{so sO*}", "node", json_text(this_server->config.cluster.node), "parcel", parcel)));
}

int sandbox_settle(struct sandbox *sandbox, const char *ticket, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_json_ json_t *parcel = json_incref(sandbox->options.passage.parcel);
    const bool has_arrived = sandbox_is_arriving(sandbox);

    if (sandbox->state == SANDBOX_GONE)
        return sandbox_not_found(sandbox, err);
    if (!sandbox_is_fenced(sandbox))
        return 0;
    if (!text_equal(ticket, sandbox->options.passage.ticket))
        return error_set(err, -ESTALE, "this copy of sandbox \"%s\" is fenced with another ticket",
                         sandbox->id);
    if (store_without_fence(sandbox, err) < 0)
        return err->code;
    journal_add(sandbox, LOG_LEVEL_INFO, has_arrived ? "sandbox.arrive" : "sandbox.stay", "server",
                "%s node %s", has_arrived ? "moved to" : "no other node took it, so it stays on",
                this_server->config.cluster.node);
    record(sandbox, has_arrived ? "sandbox.arrive" : "sandbox.stay", parcel);
    sandbox_plan(sandbox);
    sandbox_pay_owed_time(sandbox);
    return 0;
}

int sandbox_discard(struct sandbox *sandbox, const char *ticket, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    const struct passage *passage = &sandbox->options.passage;

    if (sandbox->state == SANDBOX_GONE || !sandbox_is_fenced(sandbox) || !text_equal(ticket, passage->ticket))
        return 0;
    if (passage->is_departing) {
        floods_summarise(sandbox->id);
        record(sandbox, "sandbox.leave", passage->parcel);
    }
    return sandbox_destroy(sandbox, NULL, err);
}

/* Nobody has its ticket, since that is told only once the parcel is stored. */
int sandbox_undo_broken_move(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (!sandbox_is_fenced(sandbox) || sandbox->options.passage.parcel)
        return 0;
    return sandbox_is_arriving(sandbox) ? sandbox_destroy(sandbox, NULL, err)
                                        : store_without_fence(sandbox, err);
}
