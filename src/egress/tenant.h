/* A sandbox as egress knows it, and what they all share. */
#pragma once

#include "egress/canaries.h"
#include "egress/logins.h"
#include "egress/policy.h"
#include "egress/secrets.h"
#include "egress/stand_ins.h"
#include "http/tls.h"
#include "wire/warden.h"

struct egress {
    const struct egress_handover *handover;
    struct bounds bounds;
    struct logins logins;
    struct egress_link link;
    struct tls_context *authority; /* towards sandboxes */
    struct tls_context *roots;     /* towards servers */
    size_t tenant_count;
    size_t descriptor_limit;
};

/* An update replaces the policy and the secrets, so no pointer into them may be kept across a wait. */
struct tenant {
    struct list in_bucket;
    unsigned references;
    struct egress *egress;
    char id[SANDBOX_ID_SIZE];
    char team[TEAM_SIZE];
    bool is_gone;

    struct policy policy;
    struct secrets secrets;
    struct buffer proxy_password;
    struct tls_context *proxy_roots; /* NULL: the usual ones */
    struct traffic_limits limits;
    struct canaries canaries;
    json_t *tripwires; /* what each has seen lately, by its text */
    bool is_stopped;   /* by one of them */

    struct capture capture;
    struct event *arrivals[CAPTURE_DNS + 1];
    struct fiber_group fibers;
    struct stand_ins stand_ins;
    struct list connections;
    size_t connection_count;
    size_t query_count;
    size_t pipe_count;
    double queries_left;
    int64_t queries_left_at_ms;

    uint64_t sent;
    uint64_t sent_reported;
    json_t *unreported;
    struct event *report_timer;
};

/* Borrowed. NULL if it is not known and not to be made. */
struct tenant *tenant_find(struct egress *egress, const char *id, bool make);
struct tenant *tenant_ref(struct tenant *tenant);
void tenant_unref(struct tenant **tenant);

/* Takes a "policy" message, and cuts what that no longer allows. A policy that cannot be read allows nothing.
 */
void tenant_update(struct tenant *tenant, json_t *message);
/* Takes the descriptors. */
void tenant_capture(struct tenant *tenant, struct capture *capture);
void tenant_drop(struct tenant *tenant);

enum cause tenant_judge(const struct tenant *tenant, const struct attempt *attempt, const struct ip *resolved,
                        bool is_approved);
struct rulebooks tenant_rulebooks(const struct tenant *tenant);
/* Whether some proxy, and not we, will resolve that name. */
bool tenant_uses_proxy_for(const struct tenant *tenant, const struct attempt *attempt);
bool egress_uses_proxy_for(const struct egress *egress, const struct attempt *attempt);
/* Whether one more of something fits. The last quarter is kept for those that hold few. */
bool share_has_room(size_t held, size_t held_by_all, size_t capacity);
