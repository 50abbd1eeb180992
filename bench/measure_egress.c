/* Downloads and new connections from a sandbox, against the same client on the host. */
#include "authority.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "bench.h"
#include "fetch.h"
#include "origin.h"
#include "pace.h"
#include "resolver.h"
#include "self.h"

#include <stdio.h>

#define DOWNLOAD_SETTLE_MS 500
#define CONNECT_SETTLE_MS 50
#define WARM_UP_CONNECTIONS 3
#define CONNECTIONS_PER_TURN 100
#define SMALL_SIZE 64

#define NETWORK                                                                                              \
    "\"network\":{\"allowOut\":[\"" RELAYED_NAME "\",\"" OPENED_NAME "\"],"                                  \
    "\"rules\":{\"" OPENED_NAME "\":[{\"transform\":{\"headers\":{\"" RULE_HEADER "\":\"yes\"}}}]}}"

/* The benchmark's CA alone, so that a handshake fails if hutch opens what it should relay. */
#define ORIGIN_ROOTS "/home/user/" AUTHORITY_CERTIFICATE_FILE
#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"

struct route {
    const char *scheme;
    const char *name;
    const char *roots;
};

static const struct route plain = {"http", RELAYED_NAME, ORIGIN_ROOTS},
                          relayed = {"https", RELAYED_NAME, ORIGIN_ROOTS},
                          opened = {"https", OPENED_NAME, SYSTEM_ROOTS};

static const struct row {
    const char *what;
    const struct route *route;
    bool is_download; /* else many small fetches */
    double bar;
} rows[] = {
    {"plain HTTP", &plain, true, 0.6},
    {"relayed TLS", &relayed, true, 0.6},
    {"opened TLS", &opened, true, 0.35},
    {"A new connection out, plain HTTP", &plain, false, 0.5},
    {"A new connection out, opened TLS", &opened, false, 0},
};

struct setup {
    const struct sandbox *sandbox;
    const char *host_roots;
    uint64_t download_size;
    size_t rounds;
};

static int read_samples(struct cursor text, size_t warm_up, size_t count, struct samples *samples,
                        struct error *err)
{
    struct cursor line;
    size_t seen = 0;

    for (uint64_t ns; cursor_field(&text, '\n', &line) && text_to_u64(line, &ns); seen++)
        if (seen >= warm_up)
            samples_add(samples, (double)ns / 1e6);
    return seen == count ? 0 : error_set(err, -EPROTO, "the client gave %zu timings, not %zu", seen, count);
}

static int take_turn(const struct setup *setup, const struct row *row, bool direct, struct samples *samples,
                     struct error *err)
{
    size_t warm_up = row->is_download ? 0 : WARM_UP_CONNECTIONS;
    size_t count = row->is_download ? 1 : warm_up + CONNECTIONS_PER_TURN;
    unsigned long long size = row->is_download ? setup->download_size : SMALL_SIZE;
    /* The host has no rule to add the header, and is not set to use the benchmark's DNS. */
    const char *name = direct ? RELAYED_NAME : row->route->name, *dial = direct ? ORIGIN_ADDRESS : name;
    const char *roots = direct ? setup->host_roots : row->route->roots;
    _auto_free_ char *url = xasprintf("%s://%s", row->route->scheme, name);
    _auto_free_ char *size_text = xasprintf("%llu", size), *count_text = xasprintf("%zu", count);
    const char *arguments[] = {FETCH_OPTION, url, dial, roots, size_text, count_text, NULL};
    _auto_buffer_ struct buffer timings = {0};

    if (settle(row->is_download ? DOWNLOAD_SETTLE_MS : CONNECT_SETTLE_MS, err) < 0 ||
        self_run(direct ? NULL : setup->sandbox, arguments, &timings, err) < 0) {
        error_prepend(err, "%s", url);
        return err->code;
    }
    return read_samples(buffer_cursor(&timings), warm_up, count, samples, err);
}

static int measure_row(const struct setup *setup, const struct row *row, struct report *report,
                       struct error *err)
{
    _auto_samples_ struct samples ours = {0}, theirs = {0};
    struct comparison comparison = {row->what, &ours, "direct", &theirs, row->bar, .by_gap = true};
    char size[SIZE_TEXT_SIZE], what[64];

    for (size_t round = 0; round < setup->rounds; round++)
        if (take_turn(setup, row, true, &theirs, err) < 0 || take_turn(setup, row, false, &ours, err) < 0)
            return err->code;

    if (row->is_download) {
        snprintf(what, sizeof what, "%s fetched, %s", units_format_size(setup->download_size, size),
                 row->what);
        comparison =
            (struct comparison){what, &ours, "direct", &theirs, row->bar, .bytes = setup->download_size};
    }
    report_comparison(report, &comparison);
    return 0;
}

int measure_egress(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_(identity_free) struct identity authority = {0};
    _auto_(origin_stop) struct origin origin = {0};
    _auto_(peer_stop) pid_t resolver = 0;
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_free_ char *roots = xasprintf("%s/" AUTHORITY_CERTIFICATE_FILE, bench->ca_dir);
    struct setup setup = {&sandbox, roots, bench->quick ? 128 * MIB : GIB, bench_count(bench, 5, 1)};

    if (authority_read(bench->ca_dir, &authority, err) < 0 || origin_start(&origin, &authority, err) < 0 ||
        resolver_start(&resolver, ORIGIN_ADDRESS, err) < 0 ||
        sandbox_create_with(&client, NETWORK, &sandbox, err) < 0 || self_install(&sandbox, err) < 0 ||
        sandbox_upload(&sandbox, roots, ORIGIN_ROOTS, err) < 0)
        return err->code;
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (measure_row(&setup, &rows[i], report, err) < 0)
            return err->code;

    report_note(report,
                "egress: %zu of each download, with the slowest under p99, and %zu of each connection.",
                setup.rounds, setup.rounds * CONNECTIONS_PER_TURN);
    return 0;
}
