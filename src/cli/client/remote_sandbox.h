/* One sandbox: its life on the control plane, and requests to its data plane. */
#pragma once

#include "cli/client/client.h"
#include "cli/client/endpoint.h"

struct remote_sandbox {
    const struct endpoint *server;
    char id[64];
    char token[256];         /* for the data plane */
    char traffic_token[256]; /* for its ports, if it asks for one */
    const char *user;        /* NULL: the template's */
};

/* Takes the reference to `settings`. */
int remote_sandbox_create(const struct endpoint *server, json_t *settings, struct remote_sandbox *ret,
                          struct error *err);
/* Asks nothing of the server, so the result serves for the control plane only. */
int remote_sandbox_name(const struct endpoint *server, const char *id, struct remote_sandbox *ret,
                        struct error *err);
/* Leaves its deadline as it is. */
int remote_sandbox_open(const struct endpoint *server, const char *id, struct remote_sandbox *ret,
                        struct error *err);

/* These fail with -ENOENT if it does not exist. */
int remote_sandbox_set_timeout(const struct remote_sandbox *sandbox, uint64_t seconds, struct error *err);
int remote_sandbox_kill(const struct remote_sandbox *sandbox, struct error *err);
/* An array of the entries that follow number `after_seq`, or the first ones if that is "". */
int remote_sandbox_read_log(const struct remote_sandbox *sandbox, const char *after_seq, json_t **ret,
                            struct error *err);
/* A route under /sandboxes/ID. Takes the reference to `body`. It and `ret` may be NULL. */
int remote_sandbox_control(const struct remote_sandbox *sandbox, const char *method, const char *suffix,
                           json_t *body, json_t **ret, struct error *err);
/* The same under /hutch/v1. */
int remote_sandbox_call_native(const struct remote_sandbox *sandbox, const char *method, const char *suffix,
                               json_t *body, json_t **ret, struct error *err);
/* Both are true only if the server says so. */
bool remote_sandbox_is_gone(const struct remote_sandbox *sandbox);
bool remote_sandbox_is_paused(const struct remote_sandbox *sandbox);

/* Adds the headers that lead a request to its data plane. */
void remote_sandbox_add_fields(const struct remote_sandbox *sandbox, struct buffer *fields);
/* A unary call such as "/process.Process/Update". Takes the reference to `message`. */
int remote_sandbox_ask(const struct remote_sandbox *sandbox, const char *procedure, json_t *message,
                       struct http_client **ret, struct error *err);
/* The same, and reads the reply. `ret` may be NULL. */
int remote_sandbox_call(const struct remote_sandbox *sandbox, const char *procedure, json_t *message,
                        json_t **ret, struct error *err);
