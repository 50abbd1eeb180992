/*
 * The state folder. All of it is root's, but for api/.
 *
 *   format       the version of this layout
 *   server.pid   locked while a server runs
 *   client.json  for `hutch env`, while the server is ready
 *   api-key, ca.pem, ca-private.pem, egress-key, egress-ca-private.pem
 *   api/         the database; all that api can see
 *   templates/   their trees: see trees.h
 *   cache/       downloads of an unfinished template
 *   pool.img     the writable layers; pool/ is where it is mounted, in our mount namespace only
 */
#pragma once

#include "base/cluster_config.h"
#include "base/cursor.h"
#include "base/local_server.h"

#include <limits.h>
#include <sys/types.h>

struct state_folder {
    char path[PATH_MAX]; /* absolute */
    int fd;
    int lock_fd;
    /* Tells this folder from any other on the host, a copy of it included. */
    char instance[40];
};

/* Makes what is missing and takes the lock. */
int state_folder_open(const char *path, struct state_folder *ret, struct error *err);
/* Takes back what says that a server is running. */
void state_folder_withdraw(const struct state_folder *state);
/* As file_replace(), for what each start puts there. A file that is right already needs no room. */
int state_file_refresh(int folder_fd, const char *name, struct cursor content, mode_t mode);

/* A node has the fleet's. */
int state_folder_load_api_key(const struct state_folder *state, const struct cluster_config *cluster,
                              char ret[API_KEY_SIZE], struct error *err);
/* Gives api/ and its files to that uid. Returns a descriptor of the folder. */
int state_folder_lend_to_api(const struct state_folder *state, uid_t uid, struct error *err);
