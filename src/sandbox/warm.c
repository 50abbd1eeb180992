#include "sandbox/warm.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/body.h"

/* So that a refill does not take the processor from the first command of the sandbox that caused it. */
#define REFILL_DELAY_MS 100
#define RETRY_MS 30000

struct warm_body {
    struct list link;
    char id[SANDBOX_ID_SIZE];
    int fds[2];
};

static struct warm_pool {
    enum isolation isolation;
    uint64_t wanted, count;
    struct list bodies;
    struct waiters taken;
    struct lock filling;
} pools[ISOLATION_COUNT];

static int add_body(struct warm_pool *pool, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&pool->filling);
    _auto_(warden_call_close) struct warden_call call;
    struct warm_body body;

    random_name(body.id, sizeof body.id);

    struct warden_request request = warden_request_for(WARDEN_CREATE, body.id);
    request.isolation = pool->isolation;
    request.limits = this_server->config.defaults;
    text_copy(request.template_id, sizeof request.template_id, BASE_TEMPLATE);
    if (body_await_start(&call, &request, err) < 0 || warden_check_fds(&call, 2, err) < 0 ||
        warden_ask(WARDEN_FREEZE, body.id, err) < 0) {
        body_destroy(body.id);
        return err->code;
    }
    body.fds[0] = take_fd(&call.fds[0]);
    body.fds[1] = take_fd(&call.fds[1]);
    list_append(&pool->bodies, &((struct warm_body *)xmemdup(&body, sizeof body))->link);
    pool->count++;
    return 0;
}

static void keep_filled(void *argument)
{
    struct warm_pool *pool = argument;
    struct error err;

    for (;;) {
        if (pool->count >= pool->wanted) {
            waiters_wait_always(&pool->taken);
            fiber_sleep(REFILL_DELAY_MS);
        } else if (add_body(pool, &err) < 0) {
            log_warn("cannot fill the pool of %s: %s", isolation_name(pool->isolation), err.message);
            fiber_sleep(RETRY_MS);
        }
    }
}

void warm_pools_open(void)
{
    const struct config *config = &this_server->config;

    for (enum isolation isolation = 0; isolation < ISOLATION_COUNT; isolation++) {
        struct warm_pool *pool = &pools[isolation];

        *pool = (struct warm_pool){isolation, .bodies = LIST_INIT(pool->bodies),
                                   .taken = WAITERS_INIT(pool->taken), .filling = LOCK_INIT(pool->filling)};
        if (tier_is_available(this_server, isolation))
            pool->wanted = isolation == ISOLATION_GVISOR     ? config->warm_gvisors
                           : isolation_is_machine(isolation) ? config->warm_microvms
                                                             : 0;
        if (pool->wanted > 0)
            fiber_spawn(keep_filled, pool);
    }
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

void warm_pools_close(void)
{
    for (struct warm_pool *pool = pools; pool < pools + ISOLATION_COUNT; pool++)
        pool->wanted = 0;
    for (struct warm_pool *pool = pools; pool < pools + ISOLATION_COUNT; pool++) {
        lock_await_free(&pool->filling);
        for (struct warm_body *body; (body = pop(pool));)
            discard(body);
    }
}

bool warm_take(const struct warden_request *create, char ret_body[SANDBOX_ID_SIZE],
               struct warden_call *ret_call)
{
    struct warm_pool *pool = &pools[create->isolation];
    struct error err;

    if (create->attachment_count > 0 || !text_equal(create->template_id, BASE_TEMPLATE) ||
        memcmp(&create->limits, &this_server->config.defaults, sizeof create->limits) != 0)
        return false;
    for (struct warm_body *body; (body = pop(pool));) {
        waiters_wake(&pool->taken);
        if (warden_ask(WARDEN_EXPLAIN, body->id, &err) < 0) {
            log_warn("a warm sandbox has ended: %s", err.message);
            fiber_spawn(discard, body);
            continue;
        }
        text_copy(ret_body, SANDBOX_ID_SIZE, body->id);
        memcpy(ret_call->fds, body->fds, sizeof body->fds);
        free(body);
        return true;
    }
    return false;
}
