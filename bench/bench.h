/* What every measure is given. */
#pragma once

#include "client.h"
#include "report.h"
#include "scratch.h"

#include <sys/types.h>

struct bench {
    struct address server;
    const char *api_key;
    const char *state_dir;
    pid_t supervisor;
    struct scratch scratch;      /* open only for measures that run other programs */
    const char *ca_dir;          /* for egress */
    const char *hutch;           /* the program, which builds templates */
    struct address registry;     /* holds what bench/fill-registry pushes */
    const char *short_trail_dir; /* for audit: another server's state folder */
    struct address gateway;      /* for that measure: it stands before the server, which is its only node */
    pid_t gateway_pid;
    const char *fleet_ca;
    bool quick;
    bool alone;   /* no other runtime is run */
    size_t count; /* replaces each measure's own, unless 0 */
};

static inline struct client bench_client(const struct bench *bench)
{
    return client_for(&bench->server, bench->api_key);
}

static inline size_t bench_count(const struct bench *bench, size_t full, size_t quick)
{
    if (bench->count)
        return bench->count;
    return bench->quick ? quick : full;
}

typedef int measure_function(const struct bench *bench, struct report *report, struct error *err);

measure_function measure_create, measure_burst, measure_exec, measure_writer, measure_stream, measure_egress,
    measure_idle, measure_many, measure_pause, measure_snapshot, measure_fork, measure_rollback,
    measure_episodes, measure_growth, measure_gvisor, measure_microvm, measure_tiers, measure_pull,
    measure_rebuild, measure_size, measure_warm, measure_workspace, measure_cell, measure_audit,
    measure_gateway;
