/* Which server to talk to, and calls to its control plane. */
#pragma once

#include "base/address.h"
#include "base/json.h"

struct http_client;

struct endpoint {
    struct address api;
    struct address sandboxes;
    char key[256];
};

/* The server in `state_dir` if that is not NULL, else the one in E2B_API_URL, else the default local one. */
int endpoint_find(const char *state_dir, struct endpoint *ret, struct error *err);

/* Takes the reference to `body`. It and `ret` may be NULL. Fails as client_read_reply() does. */
int endpoint_call(const struct endpoint *server, const char *method, const char *target, json_t *body,
                  json_t **ret, struct error *err);
/* The same, for a caller that reads the body of the reply itself. */
int endpoint_ask(const struct endpoint *server, const char *method, const char *target, json_t *body,
                 struct http_client **ret, struct error *err);
/* Every page of a list, as one array. `query` is empty or starts with "&". */
int endpoint_list(const struct endpoint *server, const char *path, const char *query, json_t **ret,
                  struct error *err);
