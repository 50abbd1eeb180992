/* Where an event lies in a trace. Every id is derived from the events, so one that is sent again has the
 * same. */
#pragma once

#include "audit/call.h"
#include "base/json.h"

struct place {
    bool is_traced;
    bool makes_span; /* or else it only belongs to this one */
    struct span_name own;
    struct span_name parent, link; /* all zeros: there is none */
};

/* `create` is the event that made its sandbox, and `start` the one that began its run. Both may be NULL. */
struct place place_of(const json_t *event, const json_t *create, const json_t *start);
bool span_name_is_set(const struct span_name *name);
