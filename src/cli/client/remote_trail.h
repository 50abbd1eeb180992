/* The server's audit trail, page by page. */
#pragma once

#include "cli/client/endpoint.h"

struct remote_trail {
    const struct endpoint *server;
    struct buffer filters; /* each as "&name=value" */
    struct buffer after;   /* as the server has given it: only of one chain is it a number */
    struct buffer missing; /* the nodes that some page has lacked, or empty */
    struct buffer lines;   /* of the last page */
};

void remote_trail_free(struct remote_trail *trail);
/* A value of NULL adds none. */
void remote_trail_filter(struct remote_trail *trail, const char *name, const char *value);
/* Goes on after that event. In a fleet, any but 0 needs a filter for its node. */
void remote_trail_seek(struct remote_trail *trail, uint64_t seq);
/* Returns 1 if more pages follow. */
int remote_trail_read(struct remote_trail *trail, struct error *err);
/* Adds the events of all further pages to the array. */
int remote_trail_read_all(struct remote_trail *trail, json_t *events, struct error *err);
/* Adds the bytes that are kept with an event, once they have been found to have its hash. */
int remote_trail_read_output(const struct remote_trail *trail, const json_t *event, struct buffer *out,
                             struct error *err);
/* Adds its number, in a fleet as NODE:NUMBER, safe for a terminal. */
void event_add_name(const json_t *event, struct buffer *out);
/* The body of another route under the trail's own, with the same filters. */
int remote_trail_get(const struct remote_trail *trail, const char *path, struct buffer *out,
                     struct error *err);
