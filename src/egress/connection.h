/* One captured TCP connection, from its arrival to its end. */
#pragma once

#include "egress/greeting.h"
#include "egress/report.h"
#include "http/exchange.h"

struct connection {
    struct list link;
    struct tenant *tenant;
    struct fiber *fiber;
    struct http_connection guest;

    char name[HOST_SIZE];
    struct attempt attempt; /* its use is what the connection is trusted with */
    struct ip resolved;
    bool is_resolved;
    struct verdict verdict;
    struct greeting greeting;
    struct buffer body_start;   /* of the request under way, if it had to be read early */
    struct buffer scanned_tail; /* see canaries.h */

    struct socket *outer_socket;
    struct stream *outer;              /* owns that; what is written to it counts as sent */
    bool outer_is_bare;                /* no TLS lies between the two */
    bool outer_is_to_proxy;            /* which wants requests with absolute URLs */
    bool awaits_approval, is_approved; /* for its host */
    bool is_judged;
    bool is_relayed; /* untouched */
    bool is_cut;
};

/* When the tenant's listener is readable. */
void connection_accept(struct tenant *tenant);
/* Resets both sides now. */
void connection_cut(struct connection *connection);
void connection_close_outer(struct connection *connection);
void connections_cut_all(struct tenant *tenant);
void connections_judge_again(struct tenant *tenant, bool proxy_changed);

/* These fill connection->verdict, and return whether it allows. */
bool connection_judge(struct connection *connection, enum use use, const char *path);
bool connection_agrees_with(struct connection *connection, const char *what, const char *host);
/* Counts bytes that are about to go out. At the limit it cuts all, and fails. */
int connection_spend(struct connection *connection, size_t size);

/* In dial.c. Sets connection->outer, or fills the verdict and returns false. */
bool connection_dial(struct connection *connection);
/* In pull_proxy.c. Serves until the connection is done with. */
void connection_serve_pull(struct connection *connection);
/* In forward.c. Both serve until the connection is done with. */
void connection_forward_http(struct connection *connection);
void connection_refuse(struct connection *connection);
/* Whether servers take the value of that header for the method. */
bool overrides_method(const char *header);
