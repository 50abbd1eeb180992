/* A gateway's connections to nodes, which are kept for the next call, and whole questions over them. */
#pragma once

#include "base/socket.h"
#include "cluster/members.h"

struct link {
    struct list in_node;
    struct node *node;
    struct socket *socket;
    struct stream *stream;
    struct http_reader reader;
    int64_t idle_since_ms;
    bool is_reusable; /* its user sets this once a reply has been read to its end */
};

#define _auto_link_ _auto_(link_release)

void links_open(struct tls_context *tls);
/* -EHOSTUNREACH with the reason. */
int link_take(struct node *node, struct link **ret, struct error *err);
void link_release(struct link **link);
/* Closes those that have been idle for that long. */
void links_trim(struct node *node, int64_t idle_ms);
/* Whoever uses one gets an error. */
void links_cut(struct node *node);

struct question {
    const char *method, *target;
    const char *host;     /* optional */
    struct cursor fields; /* in the form of http_head.fields */
    struct cursor body;
};

struct answer {
    struct node *node;
    struct http_head head; /* its status is 0 if there was no answer */
    struct buffer body;
    json_t *json;         /* NULL unless the body is that */
    struct error failure; /* also for a status other than 2xx */
};

#define _auto_answer_ _auto_(answer_free)

/* Returns the code of ret->failure: -EHOSTUNREACH without an answer, -ENOENT for 404, and else -EREMOTEIO. */
int node_ask(struct node *node, const struct question *question, struct answer *ret);
/* One of the routes under NODE_ROUTE. Takes `body`, which may be NULL. */
int node_call(struct node *node, const char *method, const char *path, json_t *body, struct answer *ret);
void answer_free(struct answer *answer);
