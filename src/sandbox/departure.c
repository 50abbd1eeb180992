#include "sandbox/moves.h"

#include "base/random.h"
#include "sandbox/body.h"
#include "sandbox/cargo.h"
#include "sandbox/history.h"
#include "sandbox/journal.h"
#include "sandbox/oversight.h"
#include "sandbox/parking.h"
#include "sandbox/template_transit.h"

#define CALLS_AWAITED_MS 2000
#define LOOK_AGAIN_MS 10

/* One whose resume has failed goes as it was before that. */
static json_t *describe(const struct sandbox *sandbox)
{
    struct sandbox_options options = sandbox->options;
    _auto_buffer_ struct buffer encoded = {0};

    options.passage = (struct passage){0};
    options_encode(&options, &encoded);
    return json_pack("{si ss ss ss ss ss ss sI sI sI sI}", "version", MOVE_VERSION, "team", sandbox->team,
                     "state", sandbox_state_name(*sandbox->hibernation ? SANDBOX_HIBERNATED : sandbox->state),
                     "isolation", isolation_name(sandbox->isolation), "access_token", sandbox->access_token,
                     "traffic_token", sandbox->traffic_token, "options", buffer_text(&encoded),
                     "started_at_ms", (json_int_t)sandbox->started_at_ms, "end_at_ms",
                     (json_int_t)sandbox->end_at_ms, "sent_bytes", (json_int_t)sandbox->sent_bytes,
                     "resumes_for_ms",
                     (json_int_t)(sandbox->options.passage.resumes_for_ms ?: sandbox_parked_time(sandbox)));
}

static int ship(struct sandbox *sandbox, json_t *template, struct error *err)
{
    _auto_free_ char *subject = parcel_subject_of(sandbox->id);
    _auto_json_ json_t *sizes = NULL, *needs = NULL;
    _auto_parcel_ struct parcel parcel = {0};
    struct passage *passage = &sandbox->options.passage;
    struct error leftover;

    if ((*sandbox->hibernation && memory_needs_describe(sandbox, &needs, err) < 0) ||
        parcel_begin(&parcel, subject, err) < 0 || cargo_send(sandbox, &parcel, &sizes, err) < 0 ||
        history_send(sandbox, &parcel, err) < 0)
        return err->code;

    _auto_json_ json_t *description = describe(sandbox);
    json_object_update_new(description, json_pack("{ss sO sO sO*}", "cpu", cpu_description(), "template",
                                                  template, "sizes", sizes, "needs", needs));
    if (parcel_send(&parcel, description, err) < 0)
        return err->code;

    /* It may be a tripwire, which would not try again. */
    int r = passage->is_doomed ? error_set(err, -EINPROGRESS, "it is being killed") : 0;
    if (r == 0) {
        passage->parcel = json_string(parcel.name);
        r = oversight_store(sandbox, err);
    }
    if (r < 0 && parcel_delete(parcel.name, &leftover) < 0)
        log_warn("%s", leftover.message);
    return r;
}

static int check_can_move(const struct sandbox *sandbox, struct error *err)
{
    const char *obstacle = move_obstacle(sandbox);

    if (sandbox->state == SANDBOX_GONE)
        return sandbox_not_found(sandbox, err);
    if (sandbox_is_arriving(sandbox))
        return error_set(err, -ESANDBOXMOVING, "it has only just arrived, and is not settled");
    return obstacle ? error_set(err, -ESTALE, "%s", obstacle) : 0;
}

/* The fence holds new calls back, and the pause would cut these. */
static void await_calls(const struct sandbox *sandbox)
{
    for (int64_t until_ms = clock_monotonic_ms() + CALLS_AWAITED_MS;
         channel_is_busy(sandbox_channel(sandbox)) && clock_monotonic_ms() < until_ms;)
        fiber_sleep(LOOK_AGAIN_MS);
}

static int fence_and_ship(struct sandbox *sandbox, json_t *template, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct passage *passage = &sandbox->options.passage;
    struct error other;

    if (check_can_move(sandbox, err) < 0 || check_node_is_staying(err) < 0)
        return err->code;
    if (passage->parcel)
        return 0;

    random_hex(passage->ticket, sizeof passage->ticket);
    passage->is_departing = true;
    passage->is_doomed = false;
    sandbox_owe_time(sandbox);
    await_calls(sandbox);
    if (oversight_store(sandbox, err) == 0 &&
        sandbox_put_to_rest(sandbox, "to move to another node", err) == 0 &&
        ship(sandbox, template, err) == 0)
        return 0;

    json_decref(take_pointer(&passage->parcel));
    journal_add(sandbox, LOG_LEVEL_WARN, "sandbox.stay", "server", "cannot move: %s", err->message);
    if (passage->is_doomed)
        passage->resumes_for_ms = 0;
    if (sandbox_lift_fence(sandbox, &other) < 0)
        log_error("sandbox %s stays fenced until the server starts again: %s", sandbox->id, other.message);
    return err->code;
}

/* It runs on while its template is pushed, and while it waits for others to leave. */
static int depart(struct sandbox *sandbox, struct error *err)
{
    _auto_json_ json_t *template = NULL;
    _auto_berth_ struct berth berth = {0};

    if (check_can_move(sandbox, err) < 0 || template_publish(sandbox->from, &template, err) < 0)
        return err->code;
    if (!sandbox->options.passage.parcel)
        berth_take(&berth);
    return fence_and_ship(sandbox, template, err);
}

int sandbox_depart(struct sandbox *sandbox, struct error *err)
{
    int r = depart(sandbox, err);

    /* Only the sandbox itself may be called missing. */
    if (r == -ENOENT && sandbox->state != SANDBOX_GONE)
        r = err->code = -EIO;
    if (r < 0 && r != -ENOENT)
        error_prepend(err, "sandbox \"%s\" cannot move", sandbox->id);
    return r;
}
