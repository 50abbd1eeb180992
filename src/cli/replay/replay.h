/* What the parts of `hutch replay` share. Events are the audit trail's, and all their text is hostile. */
#pragma once

#include "base/list.h"
#include "cli/client/command.h"
#include "cli/client/remote_sandbox.h"
#include "cli/client/remote_trail.h"

/* From a step: its result is not the recorded one, and the report has the details. */
#define DIFFERS 1
/* It is renewed, so a replay that is killed leaves its sandbox for no longer. */
#define REPLAY_LEASE_SECONDS 60

struct replay {
    struct command command;
    const char *original;
    json_t *variables; /* the values that the caller gives. May be NULL */
    bool keeps, uses_secrets;

    json_t *events;
    json_t *ends; /* the events that end runs, by run */
    struct remote_trail outputs;

    struct remote_sandbox sandbox;
    struct remote_trail own_trail;
    json_t *own_events;
    struct list runs; /* commands under way */
    json_t *written;  /* a set of the paths whose content has come ahead of their file.write */

    size_t step_count;
    json_t *omissions;
    json_t *difference; /* NULL while all is alike */
};

static inline json_t *data_of(const json_t *event)
{
    return json_object_get(event, "data");
}

/* --- terms.c */

/* Makes a sandbox such as that event tells of. */
int replay_create(struct replay *replay, const json_t *create, struct error *err);
int replay_update_network(struct replay *replay, const json_t *event, struct error *err);
/* Returns an object with those of the event's variables that the caller has given, and reports the others. */
json_t *replay_variables(struct replay *replay, const json_t *event);

/* --- steps.c */

/* The types of the events that it needs, with commas between them. */
extern const char replay_types[];
/* Returns 0, DIFFERS or -errno, as all below do. */
int replay_steps(struct replay *replay, struct error *err);

/* --- runs.c: commands and cells */

int replay_start(struct replay *replay, const json_t *event, struct error *err);
int replay_end(struct replay *replay, const json_t *event, struct error *err);
int replay_signal(struct replay *replay, const json_t *event, struct error *err);
int replay_cell(struct replay *replay, const json_t *event, struct error *err);
void replay_drop_runs(struct replay *replay);

/* --- report.c */

/* Notes what of an event is not replayed, or not compared. Returns 0. */
_printf_(3, 4) int replay_omit(struct replay *replay, const json_t *event, const char *format, ...);
/* Takes the two results, each an object with any of exit_code, signal, status, error and output. */
int replay_differ(struct replay *replay, const json_t *event, const char *what, json_t *recorded,
                  json_t *replayed);
int replay_report(const struct replay *replay, struct error *err);
