/* What a sandbox may reach. api reads a policy to check it, and egress to enforce it. No I/O happens here. */
#pragma once

#include "base/hosts.h"
#include "egress/rules.h"
#include "rules/judge.h"
#include "wire/egress.h"

/* The operator's side. */
struct bounds {
    const struct config *config;
    struct hosts ceiling;
    struct hosts allow_private;
    struct hosts no_proxy;
    struct hosts mirrors;    /* the host's own, for builds */
    struct hosts registries; /* those that the settings name, for pulls */
    struct hosts fleets_registry;
    struct preset {
        char *reference; /* with its @ */
        struct hosts hosts;
    } * presets;
    size_t preset_count;
    struct rulebook rulebook;
    bool (*is_own)(const struct ip *ip); /* NULL where nothing is dialled */
};

/* The caller's SOCKS5 proxy. */
struct own_proxy {
    struct address address; /* no host: there is none */
    const char *user;
    const char *sealed_password;
    const char *server_name;
    const char *roots; /* PEM; NULL: the usual ones */
};

enum role {
    ROLE_SANDBOX,
    ROLE_BUILD,
    ROLE_PULL
};

struct policy {
    enum role role;
    bool is_courier; /* a pull or push of the fleet's own, whose address no caller has chosen */
    json_t *network; /* holds the strings that the others point to */
    struct hosts allowed;
    struct hosts denied;
    struct hosts fallback;
    const char *fallback_name;
    bool takes_default; /* it has no list of its own in hutch.egress */
    bool asks;          /* about hosts that nothing allows */
    struct rulebook rulebook;
    struct rules rules;
    struct own_proxy proxy;
};

int bounds_init(struct bounds *bounds, const struct config *config, struct error *err);
void bounds_free(struct bounds *bounds);
bool bounds_have_mirror(const struct bounds *bounds, const struct attempt *attempt);
bool bounds_have_registry(const struct bounds *bounds, const struct attempt *attempt, bool is_for_courier);
/* The preset that is for installing from there, or NULL. */
const struct preset *bounds_package_preset(const struct bounds *bounds, const struct attempt *attempt);

/* `network` is E2B's, with any password sealed. `own_fallback` is the sandbox's hutch.egress, or NULL. */
int policy_read(const struct bounds *bounds, json_t *network, bool allow_internet, const char *own_fallback,
                struct policy *ret, struct error *err);
void policy_free(struct policy *policy);
/* `name` is as wire/egress.h has it, or NULL. */
int policy_take_role(struct policy *policy, const char *name, struct error *err);
bool policy_reads_mirrors(const struct policy *policy);
/* Refuses what could never hold, and what egress should not be given. */
int policy_check(const struct bounds *bounds, const struct policy *policy, struct error *err);

struct rulebooks policy_rulebooks(const struct bounds *bounds, const struct policy *policy);
/* `resolved` is what the attempt's name came to, or NULL if that is not known. */
enum cause policy_judge(const struct bounds *bounds, const struct policy *policy,
                        const struct attempt *attempt, const struct ip *resolved);
/* The same, once it is approved. */
enum cause policy_judge_approved(const struct bounds *bounds, const struct policy *policy,
                                 const struct attempt *attempt, const struct ip *resolved);
/* The operator's settings alone. */
enum cause bounds_judge(const struct bounds *bounds, const struct attempt *attempt,
                        const struct ip *resolved);
bool bounds_keep_closed(const struct bounds *bounds, const struct ip *ip);

struct attempt attempt_on(const struct address *address, enum use use);
