/*
 * What egress is given at its start, and its link to api: JSON objects with an "op", each after its length.
 * Both ends are the same program, so there is no version.
 *
 *   to egress   policy {id, team, network, ...}   all about one sandbox; it replaces what was known
 *               capture {id}                      with the descriptors through which its traffic comes
 *               drop {id}
 *               sync {id, serial}                 is answered after all that is unreported of that sandbox
 *               rules {text}                      the operator's
 *               answer {serial, refusal}          to an ask. Without a refusal it is approved
 *               release {id}                      after a tripwire has stopped its traffic
 *   to api      report {id, team, sent, decisions}
 *               synced {serial}
 *               ask {id, serial, kind, subject, rule, details}
 *               withdraw {serial}
 *               trip {id, action, rule, cause}
 *
 * A policy may have a "role". One that is "pull" can use nothing but PULL_PROXY_URL, and is never reported
 * on. One that is "build" has build.egress as its fallback, and unless that is "deny" also reads the host's
 * mirrors.
 */
#pragma once

#include "base/config.h"
#include "base/json.h"
#include "base/socket.h"
#include "wire/capture.h"
#include "wire/seal.h"

/* In a memfd. Two blobs of PEM follow it: the CA that opens TLS, and the roots that servers are checked by.
 */
struct egress_handover {
    struct config config;
    uint32_t uid;
    struct seal_key private_key;
};

enum {
    EGRESS_FD_HANDOVER = 3,
    EGRESS_FD_LINK,
    EGRESS_FD_COURIER, /* see courier.h */
    EGRESS_FD_HOST_NETWORK,
    /* Lines of URL KIND CREDENTIAL, for the host's mirrors. KIND is "token", or says how USER:PASSWORD is
     * written: "plain", "escaped" as in a URL, or "base64". */
    EGRESS_FD_LOGINS,
    EGRESS_FD_END
};

/* It takes only CONNECT. A refusal has its reason and cure in that header. */
#define PULL_PROXY_URL "http://198.18.0.1:3128"
#define PULL_REASON_HEADER "Hutch-Reason"

/* In place of a host, for decisions that are only counted. */
#define OTHER_HOSTS "(other)"
#define OTHER_HOSTS_REASON "too many different ones to list"

/* Ends the reason of a request that was allowed, and that its host's package preset would refuse. */
#define BEYOND_PRESET ", which writes"
/* In the reason of a request that carried secrets, before their names. */
#define WITH_SECRET " with the secret "

/* A placeholder is this and a tag, which is what a policy names. */
#define PLACEHOLDER_PREFIX "hutch_secret_"

/* Why traffic was stopped. Their names are stored. */
enum cause {
    CAUSE_NONE,
    CAUSE_NOT_ALLOWED,
    CAUSE_READ_ONLY,
    CAUSE_DENY_OUT,
    CAUSE_CEILING,
    CAUSE_PRIVATE,
    CAUSE_UNAPPROVED, /* it takes an approval, and has none */
    CAUSE_RULE,
    CAUSE_MISMATCH,
    CAUSE_SECRET,
    CAUSE_LIMIT,
    CAUSE_UNSUPPORTED, /* a lookup that no policy would allow */
    CAUSE_UNREACHABLE  /* it was allowed */
};

const char *cause_name(enum cause cause);
bool cause_parse(const char *name, enum cause *ret);

/* Sending never waits: messages queue, and a fiber writes them out. */
struct egress_link {
    struct socket *socket;
    struct list queue;
    size_t queued_bytes;
    struct waiters queue_changed;
    struct task writer;
};

/* Takes the descriptor. */
void egress_link_open(struct egress_link *link, int fd);
void egress_link_close(struct egress_link *link);
/* Takes the reference, and the descriptors of `capture`, which may be NULL. */
void egress_link_send(struct egress_link *link, json_t *message, struct capture *capture);
/* Fails for good at the end of the link. `ret_capture` may be NULL. */
int egress_link_receive(struct egress_link *link, json_t **ret, struct capture *ret_capture,
                        struct error *err);
