/* One call to the control plane. */
#pragma once

#include "base/json.h"
#include "client.h"

struct call {
    const char *method;
    const char *target;
    const char *body; /* JSON, or NULL */
    int status;       /* any other fails */
};

/* `ret` may be NULL. */
int control_call(struct client *client, const struct call *call, json_t **ret, struct error *err);
