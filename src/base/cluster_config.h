/* The settings of a fleet's nodes and gateways, and the files that they name. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/error.h"

#include <limits.h>

/* The names in the two kinds of certificate. */
#define NODE_IDENTITY "hutch-node"
#define GATEWAY_IDENTITY "hutch-gateway"
#define NODE_NAME_SIZE 254

struct cluster_config {
    char node[PATH_MAX]; /* empty unless this server is a node */
    char credentials[PATH_MAX];
    struct address api_server;
    char service_account[PATH_MAX];
    char registry[PATH_MAX];
};

/* For a node or a gateway. Takes the API server from the environment if none is set. */
int cluster_config_finish(struct cluster_config *config, struct error *err);

/* Add a file of cluster.credentials, or of cluster.service_account, without a BOM or space around it. */
int cluster_read_credential(const struct cluster_config *config, const char *name, struct buffer *out,
                            struct error *err);
int cluster_read_account(const struct cluster_config *config, const char *name, struct buffer *out,
                         struct error *err);
/* Adds STEM.crt and STEM.key. */
int cluster_read_identity(const struct cluster_config *config, const char *stem, struct buffer *out,
                          struct error *err);
/* The same as a credential, for a text from which a key is made. */
int cluster_read_key_text(const struct cluster_config *config, const char *name, struct buffer *out,
                          struct error *err);
