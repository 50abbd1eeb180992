/* The one gate that every request passes. */
#pragma once

#include "api/request.h"

/* A credential is missing or wrong. */
#define EUNAUTHENTICATED ENOKEY
/* The traffic token is missing or wrong. */
#define EFORBIDDEN EKEYREJECTED

/* Authorises the request for its route, runs the route, and records what came of it. */
int access_perform(struct request *request, struct error *err);
/* The API key as it was sent, or NULL. */
const char *access_key_secret(const struct request *request);
/* Again once its body has come, which a client can put off for as long as it likes. */
int access_check_key_is_active(const struct request *request, struct error *err);
/* For a route that a key admits to, and that asks for more in some cases. */
int access_require(const struct request *request, enum permission permission, struct error *err);
/* Lets a long request appear in the log when it starts, and not when it ends. `failure` may be NULL. */
void access_record(struct request *request, const struct error *failure);

/* In constant time. `given` may be NULL. */
bool secret_matches(const char *given, const char *secret);
