/* What happens to a sandbox by itself: its deadline, its hibernation, and the end of its retention. */
#include "sandbox/body.h"

#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/audited.h"
#include "sandbox/fence.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/pod/pods.h"
#include "sandbox/shares.h"
#include "sandbox/teams.h"

#include <event2/event.h>

/* The wall clock can be stepped, and what failed is tried again. */
#define RECHECK_MS 600000
#define RETRY_MS 5000
#define HIBERNATION_RETRY_MS 600000
#define HIBERNATION_QUEUE_MS 100

int64_t sandbox_expires_at_ms(const struct sandbox *sandbox)
{
    const struct retention *own = &sandbox->options.retention;
    int64_t of_server_ms = (int64_t)this_server->config.paused_retention_ms;
    int64_t own_ms = own->seconds ? MAX_OF(sandbox->end_at_ms, own->since_ms) + own->seconds * 1000 : NEVER;

    /* A sandbox's own rule must not get it round the operator's retention. */
    if (!sandbox_is_paused(sandbox) || json_is_false(json_object_get(sandbox->options.tripwire, "isOwn")))
        return NEVER;
    return of_server_ms ? MIN_OF(own_ms, sandbox->end_at_ms + of_server_ms) : own_ms;
}

static int64_t hibernates_at_ms(const struct sandbox *sandbox)
{
    if (sandbox->state != SANDBOX_FROZEN || !sandbox->channel ||
        shares_have_mode(sandbox->options.shares, SHARE_IN_PLACE) ||
        this_server->tiers[sandbox->isolation].memory_refusal.code < 0)
        return NEVER;
    return MAX_OF(sandbox->end_at_ms + (int64_t)this_server->config.hibernate_after_ms,
                  sandbox->hibernate_not_before_ms);
}

static int reach_deadline(struct sandbox *sandbox, struct error *err)
{
    enum on_timeout action = sandbox->options.on_timeout;

    if (action == ON_TIMEOUT_KILL)
        return sandbox_destroy(sandbox, "it reached its timeout", err);

    int r = sandbox_pause_now(sandbox, action == ON_TIMEOUT_FREEZE, err);
    if (r != 0)
        return r;
    journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.pause", "server", "paused at its deadline");
    sandbox_audit(sandbox, "sandbox.pause", "at its deadline");
    return 0;
}

/* One at a time, so that they leave workers for those whom a client waits for. */
static void hibernate(struct sandbox *sandbox)
{
    static bool is_busy;
    struct error err;

    sandbox->hibernate_not_before_ms = clock_unix_ms() + HIBERNATION_QUEUE_MS;
    if (is_busy)
        return;
    is_busy = true;
    if (sandbox_hibernate(sandbox, &err) == 0) {
        journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.hibernate", "server", "moved to disk");
        sandbox_audit(sandbox, "sandbox.hibernate", NULL);
    } else {
        sandbox->hibernate_not_before_ms = clock_unix_ms() + HIBERNATION_RETRY_MS;
        journal_add(sandbox, LOG_LEVEL_WARN, "sandbox.hibernate", "server", "stays frozen: %s", err.message);
        log_warn("sandbox %s stays frozen: %s", sandbox->id, err.message);
    }
    is_busy = false;
}

static void act(void *argument);

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    fiber_spawn(act, sandbox_ref(argument));
}

static void look_again_in(struct sandbox *sandbox, int64_t delay_ms)
{
    delay_ms = MAX_OF(0, MIN_OF(delay_ms, RECHECK_MS));
    if (!sandbox->deadline && !(sandbox->deadline = evtimer_new(fiber_events(), on_timer, sandbox)))
        abort();
    evtimer_add(sandbox->deadline, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
}

void sandbox_plan(struct sandbox *sandbox)
{
    team_account(sandbox);
    if (sandbox->state == SANDBOX_RUNNING)
        sandbox->end_at_ms = MIN_OF(sandbox->end_at_ms, sandbox_life_ends_at_ms(sandbox));

    pod_note_change(sandbox);

    int64_t due_ms = sandbox->state != SANDBOX_RUNNING
                         ? MIN_OF(sandbox_expires_at_ms(sandbox), hibernates_at_ms(sandbox))
                     : sandbox->options.tripwire ? 0
                                                 : sandbox->end_at_ms;

    if (due_ms != NEVER)
        look_again_in(sandbox, due_ms - clock_unix_ms());
}

static void act(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    int64_t now_ms = clock_unix_ms();
    struct error err;
    int r = 0;

    /* Whoever lifts the fence plans anew. */
    if (sandbox_is_fenced(sandbox))
        return;
    if (sandbox->state == SANDBOX_RUNNING && sandbox->options.tripwire) {
        r = sandbox_pause_now(sandbox, true, &err);
    } else if (sandbox->state == SANDBOX_RUNNING && sandbox->end_at_ms <= now_ms) {
        r = reach_deadline(sandbox, &err);
    } else if (sandbox_expires_at_ms(sandbox) <= now_ms) {
        log_info("deleting sandbox %s, which has been paused for all of its retention", sandbox->id);
        r = sandbox_destroy(sandbox, "it was paused for all of its retention", &err);
    } else if (hibernates_at_ms(sandbox) <= now_ms) {
        hibernate(sandbox);
    }
    if (r == 0) {
        sandbox_plan(sandbox);
    } else {
        log_error("sandbox %s is past its deadline: %s", sandbox->id, err.message);
        look_again_in(sandbox, RETRY_MS);
    }
}

void sandboxes_plan_team(const char *team)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if (sandbox->state == SANDBOX_RUNNING && text_equal(sandbox->team, team))
            sandbox_plan(sandbox);
}
