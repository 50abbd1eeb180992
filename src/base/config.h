/* The operator's settings. The struct holds no pointers, so the warden hands it to its children as it is. */
#pragma once

#include "base/address.h"
#include "base/cluster_config.h"
#include "base/cpu.h"
#include "base/egress_config.h"
#include "base/error.h"
#include "base/export_config.h"
#include "base/isolation.h"
#include "base/log.h"
#include "base/pod_config.h"

#include <limits.h>

#define DEFAULT_STATE_DIR "/var/lib/hutch"

struct limits {
    uint64_t millicpus;
    uint64_t memory; /* bytes */
    uint64_t disk;   /* bytes */
    uint64_t pids;
};

/* Below these a sandbox cannot run a shell. */
#define LEAST_MILLICPUS 10
#define LEAST_MEMORY (16 * MIB)
#define LEAST_DISK (16 * MIB)
#define LEAST_PIDS 32

/* What all of a team's sandboxes may have together. Each is 0 where there is no quota. */
enum quota {
    QUOTA_SANDBOXES,
    QUOTA_MILLICPUS,
    QUOTA_MEMORY,
    QUOTA_DISK,
    QUOTA_LIFETIME_MS,
    QUOTA_REQUEST_RATE,
    QUOTA_STORAGE,
    QUOTA_COUNT
};

struct build_config {
    char base_image[PATH_MAX];
    uint64_t max_size;
    uint64_t max_files;
    uint64_t max_templates;
    uint64_t ready_timeout_ms;
    char egress[HOST_LIST_SIZE];
    uint64_t disk;
    uint64_t timeout_ms;
    uint64_t max_parallel;
    uint64_t cache_retention_ms;
    struct address mirror; /* of Docker Hub. No host: there is none */
    char insecure[HOST_LIST_SIZE];
};

struct audit_config {
    uint64_t retention_ms;
    uint64_t max_size;    /* for each team */
    uint64_t output_size; /* for each command */
    uint64_t cell_output_size;
    uint64_t exec_rate;   /* a minute, for each sandbox */
    uint64_t upload_size; /* for each file */
    uint64_t changed_paths;
    bool execs;
};

struct config {
    struct address listen;
    struct address public_url;
    struct address domain;
    uint64_t max_connections;
    enum log_level log_level;
    bool allow_plain_http; /* from other machines, although public_url is https */

    char tls_certificate[PATH_MAX];
    char tls_key[PATH_MAX];

    struct limits defaults;
    struct limits ceilings;
    uint64_t max_timeout_ms;
    uint64_t max_sandboxes;
    bool mounts_host_folders;
    uint64_t quotas[QUOTA_COUNT];
    struct audit_config audit;
    uint64_t approval_timeout_ms;
    uint64_t memory_reserve;
    uint64_t memory_overcommit; /* in thousandths. 0: any */
    uint64_t hibernate_after_ms;
    uint64_t paused_retention_ms; /* both 0: for ever */
    uint64_t snapshot_retention_ms;
    uint64_t max_checkpoints;
    uint64_t max_snapshots;
    char criu[PATH_MAX];
    char absent_cpu_features[CPU_FEATURE_LIST_SIZE];
    uint64_t volume_size;
    uint64_t max_volume_size;
    uint64_t max_volumes;

    enum isolation default_isolation;
    enum isolation minimum_isolation;
    uint64_t hang_timeout_ms;
    bool emulate_microvm;
    uint64_t warm_gvisors;
    uint64_t warm_microvms;
    uint64_t max_warm;
    uint64_t first_uid;
    uint64_t uid_ranges;
    char cgroup_parent[PATH_MAX];

    uint64_t storage_headroom;
    uint64_t storage_max_size; /* 0: whatever the host has */
    char base_from[PATH_MAX];
    struct build_config builds;

    struct pod_config pod;
    struct egress_config egress;
    struct export_config export;
    struct cluster_config cluster;
};

void config_init(struct config *config);
int config_read_file(struct config *config, const char *path, struct error *err);
/* `name` is "section.key". */
int config_set(struct config *config, const char *name, const char *value, struct error *err);
/* "section.key=value", as --set takes it. */
int config_assign(struct config *config, const char *assignment, struct error *err);
/* Derives what was left out and checks settings against each other. Call it last. */
int config_finish(struct config *config, struct error *err);

/* -EACCES unless a client may speak over such a connection. */
int config_check_connection(const struct config *config, bool is_tls, bool is_loopback, struct error *err);
/* Returns `ret`, holding the URL that clients are told to use. */
const char *config_public_url(const struct config *config, char ret[AUTHORITY_SIZE + 8]);
