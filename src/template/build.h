/* Builds: their records, their logs, and the queue in which they wait. */
#pragma once

#include "base/log.h"
#include "template/catalog.h"

#define BUILD_ID_SIZE 37

enum build_status {
    BUILD_WAITING,
    BUILD_RUNNING,
    BUILD_READY,
    BUILD_FAILED
};

/* Only its own fiber may keep a pointer to one across a wait. */
struct build {
    struct list link;
    char id[BUILD_ID_SIZE]; /* a UUID, and the id of the version that it makes */
    char template_id[CATALOG_ID_SIZE];
    enum build_status status;
    /* team, name, tags, limits and created_at_ms; later finished_at_ms, digest or reason {message, step} */
    json_t *record;

    json_t *order;     /* see builder.h. Set from its start to its end */
    struct team *team; /* from its start on */
    struct fiber *fiber;
    const char *cancelled_because;
    char step[16];
    char doing[200];
    json_t *progress; /* by item */
    int64_t line_count;
    size_t output_size;
    struct buffer unfinished_line;
};

/* Oldest first. */
extern struct list builds;
/* Woken when one ends, and when one leaves the queue. */
extern struct waiters build_ended;

/* Those that the last server left unfinished have failed. */
int builds_open(struct error *err);
void builds_close(void);

const char *build_status_name(enum build_status status);
struct build *build_find(const char *id);
/* The newest of that template, or NULL. */
struct build *build_latest(const char *template_id);

/* A build that waits for its order. `tags` is an array, and `limits` as a template's details have them. */
int build_register(const char *team, const char *name, json_t *tags, json_t *limits,
                   char ret_id[BUILD_ID_SIZE], struct error *err);
int build_start(const char *id, json_t *order, struct error *err);
/* Returns once it has ended. `why` is static. */
void build_cancel(const char *id, const char *why);
/* Cancels and deletes all of that template. */
void builds_delete(const char *template_id);
bool template_is_being_built(const char *template_id);
bool builds_are_running(const char *team);

/* For its own fiber. */
_printf_(3, 4) void build_say(struct build *build, enum log_level level, const char *format, ...);
/* Begins a step, under E2B's name for it: "base", a number or "finalize". */
_printf_(3, 4) void build_announce(struct build *build, const char *step, const char *format, ...);
/* What a command wrote. Empty bytes end its last line. */
void build_add_output(struct build *build, struct cursor bytes);
