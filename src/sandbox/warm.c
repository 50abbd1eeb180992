#include "sandbox/warm.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/body.h"
#include "sandbox/furnish.h"
#include "sandbox/lifecycle.h"
#include "sandbox/starter.h"

/* So that a refill does not take the processor from the first command of the sandbox that caused it. */
#define REFILL_DELAY_MS 100
#define RETRY_MS 30000

struct warm_body {
    struct list link;
    char id[SANDBOX_ID_SIZE];
    int fds[2];
};

struct warm_pool {
    struct list link;
    struct sandbox_template *from;
    enum isolation isolation;
    uint64_t wanted, count;
    struct list bodies;
    struct waiters changed;
    struct fiber *keeper;
};

static struct list pools = LIST_INIT(pools);
static struct waiters pool_gone = WAITERS_INIT(pool_gone);
static bool is_closed;

static int start_plain(struct warm_pool *pool, char ret_id[SANDBOX_ID_SIZE], struct warden_call *call,
                       struct error *err)
{
    random_name(ret_id, SANDBOX_ID_SIZE);

    struct warden_request request = warden_request_for(WARDEN_CREATE, ret_id);
    request.isolation = pool->isolation;
    request.limits = template_limits(pool->from);
    text_copy(request.template_id, sizeof request.template_id, template_tree(pool->from)->id);
    return template_furnish(pool->from, pool->isolation, err) ?: body_await_start(call, &request, err);
}

/* A start command needs a channel and a network, and so a sandbox. */
static int start_with_command(struct warm_pool *pool, char ret_id[SANDBOX_ID_SIZE], struct warden_call *call,
                              struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox =
        sandbox_new_hidden(pool->from, pool->isolation, template_limits(pool->from));

    if (sandbox_start(sandbox, NULL, NULL, err) < 0)
        return err->code;
    text_copy(ret_id, SANDBOX_ID_SIZE, sandbox->body);
    if (sandbox_shed(sandbox, err) < 0)
        return err->code;
    warden_send(call, warden_request_for(WARDEN_REOPEN, ret_id));
    return warden_wait(call, err);
}

static int add_body(struct warm_pool *pool, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    struct warm_body body = {0};

    if (check_host_has_memory(err) < 0 ||
        (template_has_start(pool->from) ? start_with_command : start_plain)(pool, body.id, &call, err) < 0 ||
        warden_check_fds(&call, 2, err) < 0 || warden_ask(WARDEN_FREEZE, body.id, err) < 0) {
        if (*body.id)
            body_destroy(body.id);
        return err->code;
    }
    body.fds[0] = take_fd(&call.fds[0]);
    body.fds[1] = take_fd(&call.fds[1]);
    list_append(&pool->bodies, &((struct warm_body *)xmemdup(&body, sizeof body))->link);
    pool->count++;
    return 0;
}

static struct warm_body *pop(struct warm_pool *pool)
{
    struct list *first = list_pop(&pool->bodies);

    pool->count -= first != NULL;
    return first ? container_of(first, struct warm_body, link) : NULL;
}

static void discard(void *argument)
{
    _auto_free_ struct warm_body *body = argument;

    close(body->fds[0]);
    close(body->fds[1]);
    body_destroy(body->id);
}

static void wait_to_retry(struct warm_pool *pool)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RETRY_MS);

    while (pool->wanted > 0 && waiters_wait(&pool->changed) == 0)
        ;
}

static void keep_filled(void *argument)
{
    _auto_free_ struct warm_pool *pool = argument;
    struct error err;

    pool->keeper = fiber_current();
    while (pool->wanted > 0 || pool->count > 0) {
        if (pool->count > pool->wanted) {
            discard(pop(pool));
        } else if (pool->count == pool->wanted) {
            waiters_wait_always(&pool->changed);
            fiber_sleep(REFILL_DELAY_MS);
        } else if (add_body(pool, &err) < 0 && pool->wanted > 0) {
            log_warn("cannot fill the %s pool of %s: %s", isolation_name(pool->isolation),
                     template_text(pool->from, "name"), err.message);
            wait_to_retry(pool);
        }
    }
    list_remove(&pool->link);
    template_unref(&pool->from);
    waiters_wake(&pool_gone);
}

static struct warm_pool *find_pool(const struct sandbox_template *from, enum isolation isolation)
{
    list_for_each (struct warm_pool, pool, &pools, link)
        if (pool->from == from && pool->isolation == isolation)
            return pool;
    return NULL;
}

void warm_pools_forget_wishes(void)
{
    list_for_each (struct warm_pool, pool, &pools, link) {
        pool->wanted = 0;
        waiters_wake(&pool->changed);
    }
}

void warm_pool_wish(struct sandbox_template *from, enum isolation isolation, uint64_t size)
{
    struct warm_pool *pool = find_pool(from, isolation);

    if (size == 0 || is_closed || !tier_is_available(this_server, isolation))
        return;
    if (!pool) {
        pool = xmalloc(sizeof *pool);
        *pool = (struct warm_pool){.from = template_ref(from),
                                   .isolation = isolation,
                                   .bodies = LIST_INIT(pool->bodies),
                                   .changed = WAITERS_INIT(pool->changed)};
        list_append(&pools, &pool->link);
        fiber_spawn(keep_filled, pool);
    }
    pool->wanted = MAX_OF(pool->wanted, size);
}

uint64_t warm_count(const struct sandbox_template *from)
{
    uint64_t count = 0;

    list_for_each (struct warm_pool, pool, &pools, link)
        count += pool->from == from ? pool->count : 0;
    return count;
}

void warm_pools_close(void)
{
    is_closed = true;
    warm_pools_forget_wishes();
    list_for_each (struct warm_pool, pool, &pools, link)
        if (pool->keeper)
            fiber_cancel(pool->keeper);
    while (!list_empty(&pools))
        waiters_wait_always(&pool_gone);
}

bool warm_take(struct sandbox *sandbox, struct warden_call *ret_call)
{
    const struct limits usual = template_limits(sandbox->from);
    enum warden_operation wake = sandbox->isolation == ISOLATION_CONTAINER ? WARDEN_THAW : WARDEN_EXPLAIN;
    struct warm_pool *pool;
    struct warm_body *body;
    struct error err;

    if (sandbox_is_hidden(sandbox) || json_array_size(sandbox->options.volumes) > 0 ||
        sandbox->options.shares || memcmp(&sandbox->options.limits, &usual, sizeof usual) != 0)
        return false;
    while ((pool = find_pool(sandbox->from, sandbox->isolation)) && (body = pop(pool))) {
        waiters_wake(&pool->changed);
        if (warden_ask(wake, body->id, &err) < 0) {
            log_warn("a warm sandbox has ended: %s", err.message);
            fiber_spawn(discard, body);
            continue;
        }
        text_copy(sandbox->body, sizeof sandbox->body, body->id);
        memcpy(ret_call->fds, body->fds, sizeof body->fds);
        free(body);
        return true;
    }
    return false;
}
