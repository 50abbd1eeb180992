/* A node's part in a request that a gateway has passed on. Each does nothing for any other request. */
#pragma once

#include "api/request.h"

#define ENEEDSUSE ENODATA

/* Before a key is checked: one that was revoked elsewhere a moment ago must not pass here. */
int relayed_catch_up(const struct request *request, struct error *err);
/* For an admitted call. -ENEEDSUSE if it could take its team over a quota, by what other nodes hold. */
int relayed_weigh_use(const struct request *request, struct error *err);
/* Adds the headers of its reply. `failure` may be NULL. */
void relayed_add_headers(const struct request *request, const struct error *failure);

/* Whether the client itself has used TLS, with or without a gateway. */
bool client_has_tls(const struct request *request);
