/* What a running server leaves in its state folder for `hutch env` and the other local commands. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#define API_KEY_SIZE 45 /* "e2b_", 40 hex digits and a NUL */

#define STATE_PID_FILE "server.pid" /* locked while a server runs */
#define STATE_CLIENT_FILE "client.json"
#define STATE_CA_FILE "ca.pem"

struct local_server {
    char public_url[AUTHORITY_SIZE + 8];
    char local_url[AUTHORITY_SIZE + 8]; /* reaches it from this machine */
    char domain[AUTHORITY_SIZE];
    char api_key[API_KEY_SIZE];
};

int local_server_publish(int state_fd, const struct local_server *server, struct error *err);
/* Fails unless a server is running from that folder and is ready. */
int local_server_find(const char *state_dir, struct local_server *ret, struct error *err);
