/* The [egress] and [presets] settings. */
#pragma once

#include "base/address.h"
#include "base/presets.h"

#include <limits.h>

#define HOST_LIST_SIZE (8 * KIB)
#define RESOLVERS_MAX 8
#define PROXY_LOGIN_SIZE 256 /* SOCKS5's most, and a NUL */

struct traffic_limits {
    uint64_t connections;
    uint64_t dns_rate;
    uint64_t sent; /* bytes */
};

struct proxy {
    struct address address; /* no host: there is none */
    bool is_socks;
    char user[PROXY_LOGIN_SIZE];
    char password[PROXY_LOGIN_SIZE];
};

struct resolvers {
    struct address servers[RESOLVERS_MAX];
    size_t count; /* 0: the host's */
};

struct egress_config {
    char fallback[HOST_LIST_SIZE];
    char ceiling[HOST_LIST_SIZE];
    char allow_private[HOST_LIST_SIZE];
    char no_proxy[HOST_LIST_SIZE];
    struct resolvers resolvers;
    char extra_ca[PATH_MAX];
    struct proxy upstream_proxy;
    bool learn_mirrors;
    struct traffic_limits limits;
    char presets[PRESETS_SIZE];
};

/* Each reads one setting, and says what is wrong with it. */
int host_list_read(const char *text, char ret[HOST_LIST_SIZE], struct error *err);
int resolvers_read(const char *text, struct resolvers *ret, struct error *err);
int proxy_read(const char *text, struct proxy *ret, struct error *err);
int preset_read(struct egress_config *config, const char *name, const char *entries, struct error *err);

/* Both check that every preset that is referred to exists. */
int host_list_check(const struct egress_config *config, const char *setting, const char *list,
                    struct error *err);
int egress_config_check(const struct egress_config *config, struct error *err);
