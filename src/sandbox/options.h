/* What a sandbox was made with. Only its network can change. It is stored as JSON. */
#pragma once

#include "base/config.h"
#include "base/json.h"

enum on_timeout {
    ON_TIMEOUT_KILL,
    ON_TIMEOUT_FREEZE,
    ON_TIMEOUT_STOP
};

struct sandbox_options {
    struct limits limits;
    struct traffic_limits traffic;
    json_t *metadata;              /* strings */
    json_t *envs;                  /* strings */
    json_t *network;               /* as E2B's API has it, checked, and with any password sealed */
    json_t *allow_internet_access; /* as given: a boolean or null */
    enum on_timeout on_timeout;
    bool auto_resume;
    int64_t timeout_ms;
};

void options_encode(const struct sandbox_options *options, struct buffer *out);
int options_decode(const char *text, struct sandbox_options *ret, struct error *err);
void options_free(struct sandbox_options *options);
