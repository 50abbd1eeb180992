/* Each pod has a keeper, who holds its link. One sweeper puts right what Kubernetes was not told at once. */
#include "sandbox/pod/private.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "http/tls_pinned.h"
#include "sandbox/body.h"
#include "sandbox/endings.h"

#define FIRST_PAUSE_MS 100
#define PAUSE_MS_MAX 2000
#define DELETE_MS 3000
#define MEASURE_MS 500
#define SWEEP_MS 60000
#define SWEEP_RETRY_MS 3000

struct kube *pods_kube;
static struct task sweeper;
static struct waiters sweep_wanted = WAITERS_INIT(sweep_wanted);
static int64_t look_for_strays_at_ms;
static bool has_news;

static bool is_on(void)
{
    return pods_kube && *this_server->config.pod.namespace;
}

static void wake_sweeper(void)
{
    has_news = true;
    waiters_wake(&sweep_wanted);
}

static void renew_link(struct pod *pod)
{
    _auto_lock_ struct lock *turn = lock_take(&pod->sandbox->turn);
    struct error err;

    if (pod->sandbox->state != SANDBOX_GONE && link_renew(pod, &err) < 0)
        pod->fate = err;
}

/* Silence counts only while Kubernetes answers. Else it may be this node that is cut off. */
static void ask_kubernetes(struct pod *pod)
{
    struct error err;

    if (pod_inspect(pod, &err) < 0) {
        pod->delay = err;
        pod->silent_since_ms = clock_monotonic_ms();
    } else if (pod->fate.code == 0 && pod->sandbox->state != SANDBOX_STARTING &&
               clock_monotonic_ms() - pod->silent_since_ms > (int64_t)this_server->config.hang_timeout_ms) {
        error_write(&pod->fate, -ESTALE, "its pod gave no answer within isolation.hang_timeout: %.400s",
                    pod->delay.message);
    }
}

static void hold_link(struct pod *pod)
{
    for (int64_t pause_ms = FIRST_PAUSE_MS; pod->fate.code == 0;) {
        bool had_place = json_object_get(pod->sandbox->options.pod, "address");
        int64_t began_ms = clock_monotonic_ms();

        if (had_place && link_run(pod, &pod->delay) == 0 && pod->fate.code == 0) {
            pause_ms = clock_monotonic_ms() - began_ms > PAUSE_MS_MAX ? FIRST_PAUSE_MS : pause_ms;
            renew_link(pod);
        } else if (had_place && pod->fate.code < 0) {
            return;
        }
        if (fiber_sleep(pause_ms) < 0)
            return;
        pause_ms = MIN_OF(pause_ms * 9 / 8, (int64_t)PAUSE_MS_MAX);
        if (pod->fate.code == 0)
            ask_kubernetes(pod);
    }
}

static void keep(void *argument)
{
    _auto_free_ struct pod *pod = argument;
    _auto_sandbox_ struct sandbox *sandbox = pod->sandbox;
    struct error err;

    pod->keeper = fiber_current();
    if (sandbox->state != SANDBOX_GONE)
        hold_link(pod);
    pod->keeper = NULL;
    fiber_clear_cancel();
    waiters_wake(&pod->changed);

    /* A start has the turn, and so can use `pod` for as long as it likes. */
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    if (sandbox->state != SANDBOX_GONE) {
        ending_record(sandbox->team, sandbox->id, pod->fate.message);
        if (sandbox_destroy(sandbox, pod->fate.message, &err) < 0)
            log_error("%s", err.message);
    }
    sandbox->pod = NULL;
    socket_free(&pod->near_ends[0]);
    socket_free(&pod->near_ends[1]);
}

static struct pod *pod_new(struct sandbox *sandbox)
{
    struct pod *pod = sandbox->pod = xcalloc(1, sizeof *pod);

    pod->sandbox = sandbox_ref(sandbox);
    pod->silent_since_ms = clock_monotonic_ms();
    waiters_init(&pod->changed);
    return pod;
}

static int await_start(struct pod *pod, struct error *err)
{
    uint64_t timeout_ms = this_server->config.pod.start_timeout_ms;
    int64_t outer = fiber_limit_time((int64_t)timeout_ms);
    int r = 0;

    while (r == 0 && !pod->was_reached && pod->fate.code == 0)
        r = waiters_wait(&pod->changed);
    fiber_restore_deadline(&outer);
    if (pod->fate.code < 0)
        return (*err = pod->fate).code;
    if (r != -ETIMEDOUT)
        return r < 0 ? error_system(err, r, "wait for its pod") : 0;
    pod_read_warning(pod);
    return error_set(err, -ESTALE, "its pod has not started within pod.start_timeout: %.430s",
                     pod->delay.message);
}

int pod_start(struct sandbox *sandbox, struct error *err)
{
    _auto_json_ json_t *image = NULL;
    char key[PINNED_KEY_SIZE];

    if (pod_image_get(sandbox->from, sandbox->team, &image, err) < 0)
        return err->code;
    random_hex(key, sizeof key);
    json_object_set_new(sandbox->options.pod, "node_key", json_string(key));

    struct pod *pod = pod_new(sandbox);
    int r = link_renew(pod, err) ?: resource_create(pod, json_string_value(image), err);
    if (r < 0)
        pod->fate = *err;
    fiber_spawn(keep, pod);
    if (r == 0 && (r = await_start(pod, err)) < 0 && strstr(err->message, "ImagePull"))
        pod_image_forget(sandbox->from);
    return r;
}

/* It waits for nothing but the warden: calls queue up until the keeper has connected. */
int pod_adopt(struct sandbox *sandbox, struct error *err)
{
    struct pod *pod = pod_new(sandbox);

    if (!is_on() || !tier_is_available(this_server, ISOLATION_POD))
        error_write(&pod->fate, -ESTALE, "the server no longer has the pod tier");
    else if (link_renew(pod, err) < 0)
        pod->fate = *err;
    fiber_spawn(keep, pod);
    return 0;
}

static void delete_now(void *name)
{
    struct error err;

    fiber_limit_time(DELETE_MS);
    if (resource_delete(name, &err) == 0)
        return;
    log_warn("the pod of sandbox %s will be deleted later: %s", (const char *)name, err.message);
    look_for_strays_at_ms = 0;
    wake_sweeper();
}

void pod_end(struct sandbox *sandbox)
{
    struct task deletion = {0};

    if (!sandbox->pod)
        return;
    if (sandbox->pod->keeper)
        fiber_cancel(sandbox->pod->keeper);
    if (!is_on())
        return;
    /* Apart, since the caller may have been cancelled. */
    task_start(&deletion, delete_now, sandbox->id);
    task_join_always(&deletion);
}

void pod_note_change(struct sandbox *sandbox)
{
    if (!sandbox->pod)
        return;
    waiters_wake(&sandbox->pod->changed);
    wake_sweeper();
}

/* One that is slow must not hold up a look at all sandboxes, so its heartbeat's report stands in. */
void pod_measure(const struct sandbox *sandbox, struct usage *ret)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(MEASURE_MS);
    struct error ignored;

    if (sandbox->pod && !sandbox->pod->is_slow && link_ask_for_report(sandbox->pod, &ignored) < 0 &&
        sandbox->pod)
        sandbox->pod->is_slow = true;
    *ret = sandbox->pod ? sandbox->pod->usage : (struct usage){0};
}

static int delete_resources(bool known_too, struct error *err)
{
    _auto_buffer_ struct buffer names = {0};
    const char *name;
    int r = resources_list(&names, err);

    for (struct cursor rest = buffer_cursor(&names); r == 0 && cursor_string(&rest, &name);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find_even_starting(name);

        r = !sandbox || known_too ? resource_delete(name, err) : 0;
    }
    return r;
}

static int sweep(struct error *err)
{
    _auto_buffer_ struct buffer ids = {0};
    const char *id;

    if (clock_monotonic_ms() >= look_for_strays_at_ms) {
        look_for_strays_at_ms = clock_monotonic_ms() + SWEEP_MS;
        if (delete_resources(false, err) < 0) {
            look_for_strays_at_ms = 0;
            return err->code;
        }
    }
    registry_list_ids(&ids);
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find(id);

        if (sandbox && sandbox->pod && resource_renew(sandbox->pod, err) < 0)
            return err->code;
    }
    return 0;
}

static void keep_sweeping(void *unused)
{
    for (bool has_failed = false, is_cancelled = false; !is_cancelled;) {
        struct error err;

        has_news = false;

        int r = sweep(&err);
        if (r < 0 && r != -ECANCELED && !has_failed)
            log_warn("cannot look after the pod tier's resources: %s", err.message);
        has_failed = r < 0;

        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(SWEEP_MS);
        is_cancelled = (has_failed ? fiber_sleep(SWEEP_RETRY_MS)
                        : has_news ? fiber_sleep(FIRST_PAUSE_MS)
                                   : waiters_wait(&sweep_wanted)) == -ECANCELED;
    }
}

void pods_open(struct kube *kube)
{
    pods_kube = kube;
}

void pods_start(void)
{
    if (is_on())
        task_start(&sweeper, keep_sweeping, NULL);
}

void pods_close(void)
{
    struct error err;

    task_stop(&sweeper);
    if (!is_on() || !this_server->is_ephemeral)
        return;
    fiber_clear_cancel();
    if (delete_resources(true, &err) < 0)
        log_error("cannot delete the pod tier's resources: %s", err.message);
}
