/*
 * Through a gateway, against straight to its only node. From another machine a node takes only TLS, so that
 * is the yardstick, and the ratios are what the further hop costs.
 */
#include "base/cluster_config.h"
#include "base/units.h"
#include "client_tls.h"
#include "contenders.h"
#include "gateway_costs.h"
#include "http/certificate.h"
#include "measure_stream.h"

#include <stdio.h>

#define WARM_UP_ROUNDS 3

enum way {
    THROUGH,
    STRAIGHT,
    PLAIN,
    WAY_COUNT
};

enum timing {
    CREATE,
    UP,
    DOWN,
    OUT,
    TIMING_COUNT
};

struct race {
    struct client clients[WAY_COUNT];
    struct samples samples[WAY_COUNT][TIMING_COUNT];
};

static void race_free(struct race *race)
{
    for (size_t way = 0; way < WAY_COUNT; way++) {
        client_close(&race->clients[way]);
        for (size_t timing = 0; timing < TIMING_COUNT; timing++)
            samples_free(&race->samples[way][timing]);
    }
}

static int time_creates(const struct bench *bench, struct race *race, size_t rounds, struct error *err)
{
    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        for (size_t place = 0; place < WAY_COUNT; place++) {
            size_t way = (round + place) % WAY_COUNT;

            if (contender_sample(&contender_hutch, bench, &race->clients[way],
                                 round < WARM_UP_ROUNDS ? NULL : &race->samples[way][CREATE], err) < 0)
                return err->code;
        }
    }
    return 0;
}

static int time_streams(struct client *client, uint64_t size, struct samples *samples, struct error *err)
{
    _auto_sandbox_ struct sandbox sandbox = {0};

    client_close(client);
    if (sandbox_create(client, &sandbox, err) < 0 || time_stdout(&sandbox, size, &samples[OUT], err) < 0 ||
        time_upload(client, sandbox.fields, size, &samples[UP], err) < 0 ||
        time_download(client, sandbox.fields, size, &samples[DOWN], err) < 0)
        return err->code;
    return sandbox_kill(&sandbox, err);
}

static void report_timing(const struct race *race, enum timing timing, struct comparison row,
                          struct report *report)
{
    row.ours = &race->samples[THROUGH][timing];
    row.against = "straight to the node";
    row.theirs = &race->samples[STRAIGHT][timing];
    report_comparison(report, &row);
    row.against = "the node's loopback, without TLS";
    row.theirs = &race->samples[PLAIN][timing];
    row.bar = 0;
    report_comparison(report, &row);
}

static void report_race(const struct race *race, uint64_t size, struct report *report)
{
    static const char *const directions[] = {[UP] = "up", [DOWN] = "down", [OUT] = "on stdout"};
    char shown[SIZE_TEXT_SIZE], what[64];

    report_timing(race, CREATE,
                  (struct comparison){"Create through a gateway, then `/bin/true` has exited", .bar = 1.3},
                  report);
    for (enum timing timing = UP; timing < TIMING_COUNT; timing++) {
        snprintf(what, sizeof what, "%s %s, through a gateway", units_format_size(size, shown),
                 directions[timing]);
        report_timing(race, timing, (struct comparison){what, .bar = 0.7, .bytes = size}, report);
    }
}

int measure_gateway(const struct bench *bench, struct report *report, struct error *err)
{
    const size_t creates = bench_count(bench, 200, 12), transfers = bench_count(bench, 5, 1);
    const uint64_t size = bench->quick ? 64 * MIB : GIB;
    _auto_ssl_context_ SSL_CTX *trust = SSL_CTX_new(TLS_client_method());
    _auto_(race_free) struct race race = {.clients = {[THROUGH] = client_for(&bench->gateway, bench->api_key),
                                                      [STRAIGHT] = bench_client(bench),
                                                      [PLAIN] = bench_client(bench)}};

    if (!trust || !SSL_CTX_load_verify_file(trust, bench->fleet_ca))
        return openssl_error(err, "read the fleet's CA");
    race.clients[STRAIGHT].trust = trust;
    race.clients[STRAIGHT].tls_host = NODE_IDENTITY;
    /* First, since memory that the transfers leave behind would be reused, and so not be counted. */
    if (report_gateway_costs(bench, report, err) < 0 || time_creates(bench, &race, creates, err) < 0)
        return err->code;
    for (size_t i = 0; i < transfers * WAY_COUNT; i++)
        if (time_streams(&race.clients[i % WAY_COUNT], size, race.samples[i % WAY_COUNT], err) < 0)
            return err->code;
    report_race(&race, size, report);
    report_note(
        report,
        "gateway: %zu creates and %zu of each transfer, each way. The client speaks plain HTTP to the "
        "gateway, and the gateway TLS to the node. Straight is TLS too.",
        creates, transfers);
    return 0;
}
