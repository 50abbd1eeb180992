/* A node's part in a request that a gateway has passed on. Each does nothing for any other request. */
#pragma once

#include "api/request.h"
#include "sandbox/snapshots.h"

#define ENEEDSUSE ENODATA

/* Before a key is checked: one that was revoked elsewhere a moment ago must not pass here. */
int relayed_catch_up(const struct request *request, struct error *err);
/* For an admitted call. -ENEEDSUSE if it could take its team over a quota, by what other nodes hold. */
int relayed_weigh_use(const struct request *request, struct error *err);
bool relayed_is_counted_elsewhere(const struct request *request);
/* `snapshot` has the name that the request gives, or is NULL. */
bool relayed_means_other_snapshot(const struct request *request, const struct snapshot *snapshot);
/* For a gateway's regular call: whether this node has long lacked a Record that others have. */
bool relayed_finds_node_behind(const struct request *request);
/* Adds the headers of its reply. `failure` may be NULL. */
void relayed_add_headers(const struct request *request, const struct error *failure);

/* Whether the client itself has used TLS, with or without a gateway. */
bool client_has_tls(const struct request *request);
