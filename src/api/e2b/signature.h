/* Signed file URLs: "v1_" and the SHA-256 of path:operation:username:token[:expiry]. */
#pragma once

#include "api/request.h"

int signature_check(const struct request *request, const struct sandbox *sandbox, struct error *err);
/* Returns a reference to the sandbox whose token made the request's signature. */
int signature_find_sandbox(const struct request *request, struct sandbox **ret, struct error *err);
