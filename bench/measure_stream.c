/* A large body up, down and on stdout, against a plain copy over loopback by the same client code. */
#include "measure_stream.h"

#include "base/units.h"
#include "bench.h"
#include "command.h"
#include "loopback.h"
#include "pace.h"
#include "processes.h"

#include <stdio.h>

#define FILE_TARGET "/files?path=%2Fhome%2Fuser%2Fstream"
#define STREAM_SETTLE_MS 500

struct timings {
    struct samples up, down, out, loopback_up, loopback_down;
};

static void timings_free(struct timings *timings)
{
    samples_free(&timings->up);
    samples_free(&timings->down);
    samples_free(&timings->out);
    samples_free(&timings->loopback_up);
    samples_free(&timings->loopback_down);
}

/* A new connection each time: the server may drop one that waited through a slow transfer. */
static int get_ready(struct client *client, struct error *err)
{
    client_close(client);
    return settle(STREAM_SETTLE_MS, err) < 0 ? err->code : client_connect(client, err);
}

int time_upload(struct client *client, const char *fields, uint64_t size, struct samples *samples,
                struct error *err)
{
    _auto_buffer_ struct buffer reply = {0};
    struct request request = {"POST", FILE_TARGET, fields, "application/octet-stream", .more = size};

    if (get_ready(client, err) < 0)
        return err->code;

    double start = now_ms();
    if (client_send(client, &request, err) < 0)
        return err->code;
    /* A refusal breaks the write, and its reason is in the reply. */
    int r = write_filler(&client->stream, size);
    if (client_expect(client, 200, err) < 0 || client_read_body(client, &reply, err) < 0)
        return err->code;
    if (r < 0)
        return error_system(err, r, "upload");
    samples_add(samples, now_ms() - start);
    return 0;
}

int time_download(struct client *client, const char *fields, uint64_t size, struct samples *samples,
                  struct error *err)
{
    struct request request = {.method = "GET", .target = FILE_TARGET, .fields = fields};

    if (get_ready(client, err) < 0)
        return err->code;

    double start = now_ms();
    if (client_send(client, &request, err) < 0 || client_expect(client, 200, err) < 0 ||
        client_skip_body(client, size, err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);
    return 0;
}

int time_stdout(const struct sandbox *sandbox, uint64_t size, struct samples *samples, struct error *err)
{
    char count[32];
    const char *argv[] = {"/bin/dd", "if=/dev/zero", "bs=1M", count, "iflag=fullblock", "status=none", NULL};
    struct command_result result;

    snprintf(count, sizeof count, "count=%llu", size / MIB);
    if (get_ready(sandbox->client, err) < 0)
        return err->code;

    double start = now_ms();
    if (command_run(sandbox, argv, &result, err) < 0)
        return err->code;
    samples_add(samples, result.ended_at - start);
    if (result.stdout_size == size)
        return 0;
    return error_set(err, -EPROTO, "stdout had %llu bytes, not %llu", (unsigned long long)result.stdout_size,
                     (unsigned long long)size);
}

/* The upload comes late, so that its write-back slows nothing but hutch's own download. */
static int run_round(const struct bench *bench, const struct loopback *loopback, uint64_t size,
                     struct timings *timings, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench), plain = client_for(&loopback->address, NULL);
    _auto_sandbox_ struct sandbox sandbox = {0};

    if (sandbox_create(&client, &sandbox, err) < 0 ||
        time_download(&plain, NULL, size, &timings->loopback_down, err) < 0 ||
        time_stdout(&sandbox, size, &timings->out, err) < 0 ||
        time_upload(&plain, NULL, size, &timings->loopback_up, err) < 0 ||
        time_upload(&client, sandbox.fields, size, &timings->up, err) < 0 ||
        time_download(&client, sandbox.fields, size, &timings->down, err) < 0)
        return err->code;
    return sandbox_kill(&sandbox, err);
}

static void report_rate(struct report *report, const char *direction, uint64_t size,
                        const struct samples *ours, const struct samples *theirs, double bar)
{
    char shown[SIZE_TEXT_SIZE], what[64];

    snprintf(what, sizeof what, "%s %s", units_format_size(size, shown), direction);
    report_comparison(report, &(struct comparison){what, ours, "loopback copy", theirs, bar, .bytes = size});
}

int measure_stream(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_(loopback_stop) struct loopback loopback = {0};
    _auto_(timings_free) struct timings timings = {0};
    uint64_t size = bench->quick ? 128 * MIB : GIB, peak;
    size_t rounds = bench_count(bench, 5, 1);

    if (loopback_start(&loopback, size, err) < 0)
        return err->code;
    for (size_t round = 0; round < rounds; round++)
        if (run_round(bench, &loopback, size, &timings, err) < 0)
            return err->code;
    if (api_peak_memory(bench->supervisor, &peak, err) < 0)
        return err->code;

    report_rate(report, "up", size, &timings.up, &timings.loopback_up, 0.4);
    report_rate(report, "down", size, &timings.down, &timings.loopback_down, 0.4);
    report_rate(report, "on stdout", size, &timings.out, &timings.loopback_down, 0.25);
    report_amount(report, "Peak memory of `api`", (double)peak / 1e6, "MB", 64);
    report_note(report, "stream: %zu of each transfer. Under p99 is the slowest.", rounds);
    return 0;
}
