#include "sandbox/parking.h"

#include "base/memory.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/fence.h"
#include "sandbox/journal.h"
#include "sandbox/oversight.h"

#include <sched.h>

#define AT_ONCE_LEAST 2
#define AT_ONCE_MOST 8

static bool is_leaving;

unsigned heavy_work_at_once(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;

    return (unsigned)MAX_OF(AT_ONCE_LEAST, MIN_OF(count / 2, AT_ONCE_MOST));
}

int check_node_is_staying(struct error *err)
{
    return is_leaving ? error_set(err, -EINPROGRESS, "the node is stopping: try again in a moment") : 0;
}

static int64_t time_left(const struct sandbox *sandbox)
{
    return MAX_OF(1, sandbox->end_at_ms - clock_unix_ms());
}

void sandbox_owe_time(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_RUNNING)
        sandbox->options.passage.resumes_for_ms = time_left(sandbox);
}

int64_t sandbox_parked_time(const struct sandbox *sandbox)
{
    const struct passage *passage = &sandbox->options.passage;

    return sandbox_is_paused(sandbox) && sandbox->end_at_ms <= passage->parked_at_ms ? passage->parked_with_ms
                                                                                     : 0;
}

int sandbox_stay_paused(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox_parked_time(sandbox))
        return 0;
    sandbox->options.passage.parked_with_ms = 0;
    return oversight_store(sandbox, err);
}

int sandbox_put_to_rest(struct sandbox *sandbox, const char *why, struct error *err)
{
    if (sandbox->state == SANDBOX_RUNNING) {
        if (sandbox_pause_now(sandbox, true, err) < 0)
            return err->code;
        journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.pause", "server", "paused %s", why);
        sandbox_audit(sandbox, "sandbox.pause", why);
    }
    if (sandbox->state != SANDBOX_FROZEN)
        return 0;
    return check_memory_can_be_saved(sandbox->isolation, err) ?: sandbox_hibernate(sandbox, err);
}

void sandbox_pay_owed_time(struct sandbox *sandbox)
{
    int64_t owed_ms = sandbox->options.passage.resumes_for_ms;
    struct error err;

    if (owed_ms == 0 || is_leaving || check_sandbox_is_here(sandbox, &err) < 0)
        return;

    int r = sandbox->state == SANDBOX_RUNNING ? 0 : sandbox_resume_now(sandbox, owed_ms, false, &err);
    if (r > 0) {
        journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.resume", "server",
                    "resumed with the time that it had left");
        sandbox_audit(sandbox, "sandbox.resume", "with the time that it had left");
    } else if (r < 0) {
        journal_add(sandbox, LOG_LEVEL_WARN, "sandbox.resume", "server", "stays paused: %s", err.message);
        log_warn("sandbox %s stays paused: %s", sandbox->id, err.message);
    }
    sandbox->options.passage.resumes_for_ms = 0;
    if (oversight_store(sandbox, &err) < 0)
        log_error("a restart would resume sandbox %s: %s", sandbox->id, err.message);
}

/* Its files are kept even if its memory cannot be. Fails only if it still runs. */
static int rest_somehow(struct sandbox *sandbox, const char *why, struct error *err)
{
    if (!sandbox_lies_on_node(sandbox) || sandbox_put_to_rest(sandbox, why, err) == 0)
        return 0;
    if (sandbox->state == SANDBOX_RUNNING)
        return err->code;
    journal_add(sandbox, LOG_LEVEL_WARN, "sandbox.hibernate", "server", "stays frozen: %s", err->message);
    log_warn("sandbox %s stays frozen: %s", sandbox->id, err->message);
    if (sandbox->state == SANDBOX_FROZEN)
        body_flush(sandbox);
    return 0;
}

int sandbox_park(struct sandbox *sandbox, const char *reason, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_free_ char *why = xasprintf("because its node is drained and it cannot leave: %.400s", reason);
    int64_t left_ms = sandbox->state == SANDBOX_RUNNING ? time_left(sandbox) : sandbox_parked_time(sandbox);

    if (check_sandbox_is_here(sandbox, err) < 0 ||
        (!sandbox_is_hidden(sandbox) && rest_somehow(sandbox, why, err) < 0))
        return err->code;
    sandbox->options.passage.parked_at_ms = clock_unix_ms();
    sandbox->options.passage.parked_with_ms = left_ms;
    return oversight_store(sandbox, err);
}

struct round {
    struct cursor ids;
    void (*visit)(struct sandbox *sandbox);
};

static void work_through(void *argument)
{
    struct round *round = argument;

    for (const char *id; cursor_string(&round->ids, &id);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find_even_starting(id);

        if (sandbox)
            round->visit(sandbox);
    }
}

static void visit_all(void (*visit)(struct sandbox *sandbox))
{
    _auto_buffer_ struct buffer ids = {0};
    struct task tasks[AT_ONCE_MOST] = {0};
    const unsigned count = heavy_work_at_once();

    registry_list_ids(&ids);

    struct round round = {buffer_cursor(&ids), visit};
    for (unsigned i = 0; i < count; i++)
        task_start(&tasks[i], work_through, &round);
    for (unsigned i = 0; i < count; i++)
        task_join_always(&tasks[i]);
}

static void park_for_stop(struct sandbox *sandbox)
{
    /* A transfer could keep its turn for long, and the next start undoes it. */
    if (sandbox_is_hidden(sandbox) || !sandbox_lies_on_node(sandbox) ||
        (sandbox_is_fenced(sandbox) && sandbox->state != SANDBOX_RUNNING && sandbox->state != SANDBOX_FROZEN))
        return;

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error err;

    sandbox_owe_time(sandbox);
    if ((sandbox->state == SANDBOX_RUNNING && oversight_store(sandbox, &err) < 0) ||
        rest_somehow(sandbox, "because its node stops", &err) < 0)
        log_error("cannot pause sandbox %s: %s", sandbox->id, err.message);
}

void sandboxes_park_all(void)
{
    is_leaving = true;
    visit_all(park_for_stop);
}

static void pay(struct sandbox *sandbox)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    sandbox_pay_owed_time(sandbox);
}

void sandboxes_pay_owed_time(void)
{
    visit_all(pay);
}

static void unpark(struct sandbox *sandbox)
{
    struct passage *passage = &sandbox->options.passage;

    if (!sandbox_parked_time(sandbox) || sandbox_is_fenced(sandbox))
        return;

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    if (sandbox_is_fenced(sandbox))
        return;
    passage->resumes_for_ms = sandbox_parked_time(sandbox);
    passage->parked_with_ms = 0;
    sandbox_pay_owed_time(sandbox);
}

void sandboxes_unpark(void)
{
    visit_all(unpark);
}
