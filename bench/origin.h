/* The web server that sandboxes fetch from. It answers GET /SIZE with that many bytes, and hangs up. */
#pragma once

#include "http/certificate.h"

#include <sys/types.h>

#define ORIGIN_ADDRESS "127.0.0.2"
#define RELAYED_NAME "relayed.test"
/* Requests for this name are refused without the header, which only hutch's rule adds. */
#define OPENED_NAME "opened.test"
#define RULE_HEADER "X-Added-By-Rule"

/* A zeroed one is not running. */
struct origin {
    pid_t http;
    pid_t https;
};

int origin_start(struct origin *origin, const struct identity *authority, struct error *err);
void origin_stop(struct origin *origin);
