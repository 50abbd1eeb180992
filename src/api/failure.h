#pragma once

#include "api/request.h"

/* Nothing listens on the sandbox's port, or what does is no HTTP server. */
#define EPORTCLOSED EHOSTDOWN

/* Answers with the error as the SDKs expect it on that route. A reply that has begun and cannot say so is
 * cut. */
void reply_failure(struct request *request, enum dialect dialect, const struct error *err);
int status_of_error(const struct error *err);
