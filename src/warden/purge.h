/* Removing all that the servers of one state folder have left on the host. */
#pragma once

#include "base/json.h"
#include "warden/state_folder.h"

struct purge {
    struct state_folder state;
    json_t *homes;     /* the cgroups that hold sandboxes, as paths */
    json_t *sandboxes; /* those that have a cgroup: an object with their ids as its keys */
    json_t *names;     /* what is hutch's in the folder, in the order of removal */
    json_t *strangers; /* what is not, and stays */
};

/* Takes the folder's lock, and removes nothing. Refuses what is no state folder, or has a server. */
int purge_survey(const char *path, struct purge *ret, struct error *err);
/* After a failure, a new purge goes on from there. */
int purge_run(struct purge *purge, struct error *err);
void purge_free(struct purge *purge);
