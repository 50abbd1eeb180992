/* Create and kill beside a sandbox that writes as fast as it can, against the same alone. */
#include "bench.h"
#include "command.h"
#include "pace.h"

/* A fixed pause, since beside the writer the machine never settles. */
#define PAUSE_MS 50
#define WRITER_LEAD_MS 2000
#define WRITER_SETTLE_MS 3000

/* Prints a byte for each file. It holds 1 GiB at most, and `timeout` ends it if nobody else does. */
static const char writer_script[] =
    "until [ -e stop ]; do"
    " dd if=/dev/zero of=file bs=1M count=1024 conv=fsync status=none && sync || exit;"
    " echo; done";

struct timings {
    struct samples create, kill, both;
};

struct written {
    uint64_t files;
    double ms;
};

static void timings_free(struct timings *timings)
{
    samples_free(&timings->create);
    samples_free(&timings->kill);
    samples_free(&timings->both);
}

static int create_and_kill(struct client *client, size_t count, struct timings *timings, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        _auto_sandbox_ struct sandbox sandbox = {0};
        struct command_result result;

        if (client_connect(client, err) < 0 || pause_for(PAUSE_MS, err) < 0)
            return err->code;

        double start = now_ms();
        if (sandbox_create(client, &sandbox, err) < 0 || command_run_true(&sandbox, &result, err) < 0 ||
            sandbox_kill(&sandbox, err) < 0)
            return err->code;

        double end = now_ms();
        samples_add(&timings->create, result.ended_at - start);
        samples_add(&timings->kill, end - result.ended_at);
        samples_add(&timings->both, end - start);
    }
    return 0;
}

/* The writer's exit status shows that it wrote from before the first sample until after the last. */
static int beside_writer(const struct bench *bench, struct client *client, size_t count,
                         struct timings *timings, struct written *written, struct error *err)
{
    _auto_client_ struct client watcher = bench_client(bench);
    _auto_sandbox_ struct sandbox writer = {0};
    const char *argv[] = {"/usr/bin/timeout", "300", "/bin/sh", "-c", writer_script, NULL};
    struct command_result result;

    if (sandbox_create(client, &writer, err) < 0)
        return err->code;

    double start = now_ms();
    if (command_start(&watcher, &writer, argv, err) < 0 || pause_for(WRITER_LEAD_MS, err) < 0 ||
        create_and_kill(client, count, timings, err) < 0 ||
        command_run(&writer, (const char *[]){"/usr/bin/touch", "stop", NULL}, NULL, err) < 0)
        return err->code;
    if (command_wait(&watcher, &result, err) < 0) {
        error_prepend(err, "the writer did not keep writing");
        return err->code;
    }
    written->files += result.stdout_size;
    written->ms += result.ended_at - start;
    return sandbox_kill(&writer, err);
}

int measure_writer(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_(timings_free) struct timings warm_up = {0}, alone = {0}, beside = {0};
    size_t rounds = bench->quick ? 1 : 3, count = bench_count(bench, 70, 20);
    struct written written = {0};

    if (create_and_kill(&client, 3, &warm_up, err) < 0)
        return err->code;
    for (size_t round = 0; round < rounds; round++)
        if (settle(WRITER_SETTLE_MS, err) < 0 || create_and_kill(&client, count, &alone, err) < 0 ||
            beside_writer(bench, &client, count, &beside, &written, err) < 0)
            return err->code;

    report_comparison(report, &(struct comparison){"Create and kill beside a writer", &beside.both, "alone",
                                                   &alone.both, .bar = 2});
    report_comparison(report, &(struct comparison){"Of that, create and `/bin/true`", &beside.create, "alone",
                                                   &alone.create, .bar = 0});
    report_comparison(report,
                      &(struct comparison){"Of that, kill", &beside.kill, "alone", &alone.kill, .bar = 0});
    report_note(report, "writer: %zu samples of each. The writer wrote %llu GiB in %.1f s.", rounds * count,
                (unsigned long long)written.files, written.ms / 1e3);
    return 0;
}
