/* What the person who configures a client has put in the query of /mcp. No tool's argument gets here. */
#pragma once

#include "base/json.h"
#include "http/url.h"

struct setup {
    json_t *terms;   /* all but the times, by name: a string, or an array of what may be repeated */
    int64_t idle_ms; /* until an unused sandbox pauses */
    int64_t keep_ms; /* until a paused one is deleted, and an unused session forgotten */
    int64_t wait_ms; /* until a call answers that its job goes on */
};

#define WAIT_SECONDS_MAX 600

int setup_parse(const struct query *query, struct setup *ret, struct error *err);
void setup_free(struct setup *setup);

/* "" if it was not given. */
const char *setup_text(const struct setup *setup, const char *name);
/* Whether the URL alone says which session is meant. */
bool setup_names_session(const struct setup *setup);
/* The body of a create, but for its timeout. `label` goes into the metadata. */
json_t *setup_order(const struct setup *setup, const char *label);
