/*
 * The work of one tool call, in a fiber of its own. The call may answer first, because the work is long or
 * waits for an approval, and a later call then collects what came of it.
 */
#pragma once

#include "api/mcp/session.h"
#include "api/mcp/transcript.h"

#define JOB_ID_SIZE 7
#define TIMEOUT_SECONDS_DEFAULT 600
#define TIMEOUT_SECONDS_MAX 3600
#define IMAGES_MAX 8 /* in one result */
#define IMAGES_SIZE_MAX (3 * MIB)

struct tool;

struct caller {
    struct session *session;
    struct setup setup;
    char key[API_KEY_SIZE]; /* the secret, for the calls that are made in its name */
};

struct job {
    struct list link; /* empty once it is dropped */
    unsigned references;
    char id[JOB_ID_SIZE];
    struct caller caller;
    const struct tool *tool;
    json_t *arguments;
    int64_t since_ms; /* since 1970 */

    struct fiber *fiber; /* while it runs */
    struct lock *turn;   /* see job_commit() */
    bool is_cancelled;
    bool is_past_gate; /* its command or cell has started */
    bool is_writing;   /* it has sent its file */
    bool has_ended;
    struct waiters ended;

    json_t *sandbox;       /* as the API describes it, once it is ready */
    struct buffer path;    /* of the file that it changes */
    struct buffer subject; /* its command or code, as rules see it */

    struct transcript output;
    struct buffer remarks; /* what hutch has to say about it */
    json_t *images;        /* as content of a result */
    size_t images_size;
    bool has_failed;

    uint64_t shown;    /* of the output */
    json_t *approvals; /* the ids of those that the model was told of */
    bool end_was_reported;
};

#define _auto_job_ _auto_(job_unref)
#define _auto_commit_ _auto_(job_end_commit)

/* Oldest first. Those that have ended are dropped when there are too many. */
extern struct list jobs;

int job_start(const struct caller *caller, const struct tool *tool, json_t *arguments, struct job **ret,
              struct error *err);
int job_find(const struct session *session, const char *id, struct job **ret, struct error *err);
struct job *job_ref(struct job *job);
void job_unref(struct job **job);

/* Returns 0 once it has ended, or the error of the caller's wait. */
int job_await_end(struct job *job);
void job_cancel(struct job *job);
/* Cancels them, waits until they have ended, and drops them. */
void jobs_end(const struct session *session);

/*
 * Takes the session's turn. Until the scope ends no cancellation reaches the job, since that would leave a
 * sandbox or a snapshot of which the session knows nothing.
 */
int job_commit(struct job *job, struct job **ret, struct error *err);
void job_end_commit(struct job **job);

/* "" if it was not given. */
const char *job_text(const struct job *job, const char *name);
int64_t job_number(const struct job *job, const char *name, int64_t otherwise);
bool job_flag(const struct job *job, const char *name, bool otherwise);

/* -EMSGSIZE once it has printed so much that it must be stopped. */
int job_print(struct job *job, struct cursor bytes, struct error *err);
/* The media type of an image that models take, or NULL. */
const char *image_type(struct cursor bytes);
/* False if it is no such image, or the result has no room for it. */
bool job_add_image(struct job *job, struct cursor bytes);
