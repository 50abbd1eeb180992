/* What a node or a gateway proves itself with. A node's root reads the files, and its api uses them. */
#pragma once

#include "kube/client.h"

int credentials_read(const struct cluster_config *config, struct buffer *out, struct error *err);
/* Gives TLS towards the other kind of member, and the way to Kubernetes. */
int credentials_open(const struct cluster_config *config, struct cursor credentials,
                     struct tls_context **ret_tls, struct kube *ret_kube, struct error *err);
