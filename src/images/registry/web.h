/* HTTP requests to registries and their helpers, with redirects and retries. Each thread has its own web. */
#pragma once

#include "base/hosts.h"
#include "base/json.h"

#include <curl/curl.h>
#include <stdatomic.h>

struct web {
    CURL *curl;
    const char *proxy, *roots; /* "" for none */
    struct hosts insecure;
    json_t *secrets;
    const atomic_bool *cancelled; /* optional */
};

/* Takes a body of a known size, each byte once and in order, however often the download is cut off. */
struct web_sink {
    int (*write)(struct web_sink *sink, struct cursor bytes, struct error *err);
    uint64_t size, received;
};

/* What a host that the registry redirects to has granted, without any login. */
struct web_pass {
    struct address origin;
    struct buffer authorization;
};

struct web_request {
    const char *url;
    const char *authorization;   /* the header's value. Only the URL's own origin gets it. */
    const struct web_pass *pass; /* optional */
    const char *headers[3];      /* whole lines */
    const char *post;            /* a login's body, which makes it a POST */
    const char *method;          /* for any other that is no GET. It has the body, which may be empty */
    struct cursor body;
    bool is_sent_once; /* a second try could add to what the first has left */
    struct {
        const char *scope, *key_id, *key;
    } aws;                 /* to sign it */
    struct web_sink *sink; /* takes the body of a success, which otherwise goes into the reply */
};

struct web_reply {
    long status;
    struct address origin;  /* who gave it */
    bool is_from_elsewhere; /* than the origin that was asked */
    struct buffer body, challenges;
    struct buffer type, digest, location;
};

/* Takes "proxy", "roots" and "insecure" from the order. A zeroed web may be closed too. */
int web_open(const json_t *order, struct web *web, struct error *err);
void web_close(struct web *web);
bool web_is_insecure(const struct web *web, const struct address *address);
/* Whether what goes to `from` may go on to that URL: -EPERM if it would lose TLS on the way. */
int web_check_next(const struct web *web, const struct address *from, const char *url, struct address *ret,
                   struct error *err);

/* Adds the URL that `location` names in the reply to a request for `url`, if web_check_next() allows it. */
int web_locate(const struct web *web, const char *url, const char *location, struct buffer *out,
               bool *ret_is_same_origin, struct error *err);

/*
 * Any status is a success, once the retries are used up. Where no connection could be had, the error is
 * -EPROTO if the host does not speak TLS, -ECONNREFUSED if it cannot be reached, -EPERM if the proxy forbids
 * it.
 */
int web_send(struct web *web, const struct web_request *request, struct web_reply *reply, struct error *err);
void web_reply_free(struct web_reply *reply);

/* What a server says is left out of messages if it repeats one of these. */
void web_add_secret(struct web *web, const char *secret);
/* For a status that was not wanted: "HOST answered 404 (manifest unknown)". */
int web_explain(const struct web *web, const struct web_reply *reply, struct error *err);
