/* A request on its way through a route. */
#pragma once

#include "api/keys.h"
#include "audit/call.h"
#include "audit/excerpt.h"
#include "http/aim.h"
#include "http/exchange.h"
#include "http/source.h"
#include "http/url.h"
#include "sandbox/volumes.h"

#define ENVD_VERSION "0.6.13" /* the SDKs choose their features by it */

/* Who may call a route. */
enum scope {
    SCOPE_PUBLIC,
    SCOPE_ANY_KEY,
    SCOPE_READ,  /* a key with the scope run */
    SCOPE_WRITE, /* the same; the call changes something */
    SCOPE_APPROVE,
    SCOPE_AUDIT,
    SCOPE_ADMIN,
    SCOPE_OPERATOR, /* the server's own key */
    SCOPE_GATEWAY,  /* a gateway's certificate, or from this machine the server's own key */
    SCOPE_SANDBOX,  /* one sandbox's access token */
    SCOPE_SIGNED,   /* that, or a signature made with it */
    SCOPE_UPLOAD,   /* a team's API key, or a URL that was signed for it */
    SCOPE_VOLUME,   /* one volume's token */
    SCOPE_TRAFFIC,  /* its traffic token, if it asks for one */
};

/* How a route's errors are written. */
enum dialect {
    DIALECT_CONTROL,
    DIALECT_FILES,
    DIALECT_VOLUME,
    DIALECT_RPC,
    DIALECT_RPC_STREAM
};

struct request;

struct route {
    const char *method;
    const char *path; /* a pattern, in which "{id}" stands for a sandbox */
    enum scope scope;
    enum dialect dialect;
    const char *action; /* its type in the audit trail and the sandbox's log; NULL keeps it out */
    /* Replies and returns 0, or returns -errno and leaves the reply to the router. */
    int (*handle)(struct request *request, struct error *err);
};

struct request {
    struct http_exchange *http;
    const struct api_handover *server;
    const struct route *route;
    struct query query;
    const char *team;          /* once admitted */
    const struct api_key *key; /* if a key admitted it */
    const char *actor;         /* the kind of credential that admitted it */
    struct buffer sandbox_id;
    struct buffer path_name, path_item;
    struct sandbox *sandbox; /* once admitted, if the route has one */
    struct volume *volume;   /* the same */
    uint16_t port;           /* 0 on the control plane */
    bool is_on_own_host;     /* it shares an origin with the API */
    struct buffer subject;   /* for the log: the command, the path */
    bool recorded;
    bool names_unknown_sandbox;

    json_t *facts; /* for its next audit event: see recorder.h */
    struct audit_call call;
    bool is_audited;
    struct {
        const char *end_type; /* while one is under way */
        char id[17];
        int64_t since_ms;
        struct excerpt output;
    } run;

    json_t *body;
    struct buffer frames;   /* of a streamed reply, not yet written */
    struct buffer unparsed; /* of a streamed request */
    size_t unparsed_used;
    int64_t deadline_ms; /* the client's, or NEVER */
};

void request_free(struct request *request);

/* Reads the body into request->body, as an object. An empty body is an empty object. */
int request_read_json(struct request *request, struct error *err);
int request_parse_json(struct request *request, struct cursor text, struct error *err);

/* For a handler's last line: a reply that could not be written is the client's affair, and not an error. */
static inline int replied(int write_result)
{
    return 0;
}

/* The request's body, piece by piece. */
struct body_source {
    struct source source;
    struct http_exchange *http;
};

struct body_source request_body(const struct request *request);
