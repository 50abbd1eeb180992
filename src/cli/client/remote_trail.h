/* The server's audit trail, page by page. */
#pragma once

#include "cli/client/endpoint.h"

struct remote_trail {
    const struct endpoint *server;
    struct buffer filters; /* each as "&name=value" */
    uint64_t after;
    struct buffer lines; /* of the last page */
};

void remote_trail_free(struct remote_trail *trail);
/* A value of NULL adds none. */
void remote_trail_filter(struct remote_trail *trail, const char *name, const char *value);
/* Returns 1 if more pages follow. */
int remote_trail_read(struct remote_trail *trail, struct error *err);
/* Adds the events of all further pages to the array. */
int remote_trail_read_all(struct remote_trail *trail, json_t *events, struct error *err);
/* Adds the bytes that are kept with an event, once they have been found to have its hash. */
int remote_trail_read_output(const struct remote_trail *trail, const json_t *event, struct buffer *out,
                             struct error *err);
/* The body of another route under the trail's own, with the same filters. */
int remote_trail_get(const struct remote_trail *trail, const char *path, struct buffer *out,
                     struct error *err);
