/* Creating from a template with a slow start command, against running that command in a new sandbox. */
#include "base/memory.h"
#include "command.h"
#include "contenders.h"
#include "holder.h"
#include "pace.h"
#include "templates.h"

#define START_SECONDS 2
#define HELD_MB 64
#define IMAGE_BAR 0.2
#define POOL_BAR 0.01

enum way {
    FROM_IMAGE,
    FROM_POOL,
    BY_HAND,
    WAY_COUNT
};

/* It returns once the holder listens. The holder's program has nothing that double quotes would expand. */
static char *start_command(void)
{
    struct holder holder;

    holder_init(&holder, HELD_MB);
    return xasprintf("sleep %d && %s %s %s \"%s\" %s", START_SECONDS, holder.argv[0], holder.argv[1],
                     holder.argv[2], holder.argv[3], holder.argv[4]);
}

static int run_script(const struct sandbox *sandbox, const char *script, struct error *err)
{
    return command_run(sandbox, (const char *[]){"/bin/bash", "-l", "-c", script, NULL}, NULL, err);
}

/* `start` is NULL if the template has it. */
static int sample(struct client *client, const char *template, const char *start, struct samples *samples,
                  struct error *err)
{
    _auto_sandbox_ struct sandbox sandbox = {0};
    struct command_result result;

    if (client_connect(client, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;

    double began = now_ms();
    if (sandbox_create_from(client, template, &sandbox, err) < 0 ||
        (start && run_script(&sandbox, start, err) < 0) || command_run_true(&sandbox, &result, err) < 0)
        return err->code;
    if (samples)
        samples_add(samples, result.ended_at - began);
    if (run_script(&sandbox, holder_check, err) == 0)
        return sandbox_kill(&sandbox, err);
    error_prepend(err, "the start command's process does not answer in a sandbox of %s", template);
    return err->code;
}

static int race(const struct bench *bench, size_t rounds, struct samples samples[WAY_COUNT],
                struct error *err)
{
    _auto_free_ char *start = start_command();
    _auto_built_ struct built unpooled = {0}, pooled = {0};
    _auto_client_ struct client client = bench_client(bench);
    const char *options[] = {"--pool", "1",       "--image",    "e2bdev/base", "--start",
                             start,    "--ready", holder_check, NULL};

    if (build_run(bench, "bench-unpooled", options + 2, &unpooled, NULL, err) < 0 ||
        build_run(bench, "bench-pooled", options, &pooled, NULL, err) < 0 || disk_settle(bench, err) < 0)
        return err->code;

    const char *templates[WAY_COUNT] = {
        [FROM_IMAGE] = unpooled.name, [FROM_POOL] = pooled.name, [BY_HAND] = "base"};
    for (size_t round = 0; round <= rounds; round++)
        for (size_t way = 0; way < WAY_COUNT; way++)
            if (template_await_pool(bench, pooled.name, err) < 0 ||
                sample(&client, templates[way], way == BY_HAND ? start : NULL, round ? &samples[way] : NULL,
                       err) < 0)
                return err->code;
    return 0;
}

int measure_warm(const struct bench *bench, struct report *report, struct error *err)
{
    static const char against[] = "running the start command";
    struct samples samples[WAY_COUNT] = {0};
    size_t rounds = bench_count(bench, 10, 1);

    int r = race(bench, rounds, samples, err);
    if (r == 0) {
        report_comparison(
            report, &(struct comparison){"Create from a warm image, then `/bin/true` has exited",
                                         &samples[FROM_IMAGE], against, &samples[BY_HAND], .bar = IMAGE_BAR});
        report_comparison(
            report, &(struct comparison){"Create from a template's pool, then `/bin/true` has exited",
                                         &samples[FROM_POOL], against, &samples[BY_HAND], .bar = POOL_BAR});
        report_note(report, "warm: %zu samples of each. The start command sleeps %d s, and then holds %d MB.",
                    rounds, START_SECONDS, HELD_MB);
    }
    for (size_t way = 0; way < WAY_COUNT; way++)
        samples_free(&samples[way]);
    return r;
}
