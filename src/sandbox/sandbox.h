/* A sandbox as api knows it, and the registry of them all. */
#pragma once

#include "rules/rulebook.h"
#include "sandbox/channel.h"
#include "sandbox/options.h"
#include "sandbox/template.h"
#include "wire/warden.h"

#define TOKEN_SIZE 65
/* No key is of this team. It has the sandboxes and snapshots of builds and of warm images. */
#define HIDDEN_TEAM "(builds)"

/*
 *   STARTING -> RUNNING <-> FROZEN           pause and resume, with memory
 *               RUNNING <-> STOPPED          the same, with only the disk
 *               FROZEN -> HIBERNATED         its memory has moved to disk
 *               HIBERNATED -> WAKING -> RUNNING   a failed resume stays WAKING, and its layer is then suspect
 *               FROZEN -> STRANDED           its processes were lost, as in a reboot of the host
 *               any paused -> STOPPED        a resume from disk, on its way
 *   any -> GONE
 */
enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_FROZEN,
    SANDBOX_STOPPED,
    SANDBOX_STRANDED,
    SANDBOX_HIBERNATED,
    SANDBOX_WAKING,
    SANDBOX_GONE
};

struct sample {
    int64_t time_ms;
    double cpu_percent;
    struct usage usage;
};

struct metrics {
    struct sample *samples; /* oldest first */
    size_t count;
    struct event *timer;
};

/* For the tripwires on its CPU. */
struct cpu_watch {
    int64_t looked_at_ms;
    uint64_t cpu_ns;
    json_t *busy_since; /* by the rule's text */
};

struct sandbox {
    struct list by_age;
    struct list in_bucket;
    unsigned references;

    char id[SANDBOX_ID_SIZE];
    char team[TEAM_SIZE];
    char access_token[TOKEN_SIZE];
    char traffic_token[TOKEN_SIZE];
    struct sandbox_template *from;
    enum isolation isolation;
    struct sandbox_options options;
    int64_t started_at_ms; /* no two have the same, so it orders pages */

    enum sandbox_state state;
    struct buffer *
        start_output; /* while STARTING. If set, it runs its start command itself, and this gets the output */
    char body[SANDBOX_ID_SIZE];        /* see body.h */
    char hibernation[SANDBOX_ID_SIZE]; /* the warden's snapshot, while HIBERNATED or WAKING */
    int64_t end_at_ms;                 /* for a paused one, when it was paused */
    int64_t hibernate_not_before_ms;
    struct channel *channel; /* while RUNNING or FROZEN */
    struct pod *pod;         /* of the pod tier */
    const char *lost_because;
    bool is_inherited; /* from an earlier server */
    bool is_admitted;  /* see admission.h */
    int64_t accounted_at_ms;
    struct lock turn; /* one change of state at a time */
    struct event *deadline;
    struct metrics metrics;
    unsigned journal_entries;
    unsigned unheard_count;
    struct {
        unsigned generation;
        uint64_t heard; /* of its agent's reports */
    } execs;

    unsigned egress_generation; /* of the egress that knows it */
    bool was_detached;
    int64_t sent_bytes;
    json_t *recent_denials;

    struct rulebook *own_rules; /* read at their first use */
    struct cpu_watch cpu_watch;
};

#define _auto_sandbox_ _auto_(sandbox_unref)

/* Set once, at the start. */
extern const struct api_handover *this_server;
/* -ENOSYS with the cure, if it cannot. */
int check_memory_can_be_saved(enum isolation isolation, struct error *err);

/* Oldest first, linked through by_age. STARTING ones are in it too. */
extern struct list sandboxes;

/* With a fresh id and tokens. Takes the options. */
struct sandbox *sandbox_new(const char *team, struct sandbox_template *from, enum isolation isolation,
                            struct sandbox_options *options);
struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unref(struct sandbox **sandbox);

void registry_add(struct sandbox *sandbox);
void registry_remove(struct sandbox *sandbox);
size_t registry_count(void);
/* Returns a reference, or NULL if there is none or it is still starting. */
struct sandbox *registry_find(const char *id);
struct sandbox *registry_find_even_starting(const char *id);
/* Each followed by a NUL. For walks that wait, during which sandboxes leave the list. */
void registry_list_ids(struct buffer *out);

/* One of HIDDEN_TEAM, with build.egress. */
struct sandbox *sandbox_new_hidden(struct sandbox_template *from, enum isolation isolation,
                                   struct limits limits);
bool sandbox_is_hidden(const struct sandbox *sandbox);

bool sandbox_is_paused(const struct sandbox *sandbox);
/* Paused, and its processes will go on. */
bool sandbox_has_kept_memory(const struct sandbox *sandbox);
/* NULL unless it is running. */
struct channel *sandbox_channel(const struct sandbox *sandbox);
/* Adds the variables that all its commands get, as NAME=value and a NUL each. Later ones win. */
void sandbox_add_envs(const struct sandbox *sandbox, struct buffer *out);

/* The names under which states are stored. */
const char *sandbox_state_name(enum sandbox_state state);
bool sandbox_state_parse(const char *name, enum sandbox_state *ret);
