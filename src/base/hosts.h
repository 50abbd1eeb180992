/* Lists of hosts, as policies, presets, secrets and settings write them. docs/network.md has the grammar. */
#pragma once

#include "base/address.h"
#include "base/error.h"
#include "base/ip.h"

enum use {
    USE_FULL,
    USE_READ,
    USE_POST,
    USE_SOME /* only in an attempt: any of the others will do */
};

struct host_entry {
    enum {
        ENTRY_NAME,
        ENTRY_BELOW, /* with an empty name: any name */
        ENTRY_NETWORK
    } kind;
    enum use use;
    char *name;
    char *path; /* for USE_POST */
    struct ip network;
    unsigned bits;
    bool is_ipv6;  /* else 0 bits are every address, and every name */
    uint16_t port; /* 0: any */
};

struct hosts {
    struct host_entry *entries;
    size_t count;
};

/* Where something is to go, and what for. */
struct attempt {
    const char *name; /* NULL if it goes by number */
    struct ip ip;
    uint16_t port; /* 0: some port, as for a lookup */
    enum use use;
    const char *path;
};

void hosts_free(struct hosts *hosts);
/* `presets` is as presets.h has it. If it is NULL, a preset is only checked for its spelling. */
int hosts_add(struct hosts *hosts, const char *entry, const char *presets, struct error *err);
/* "deny", "public", or entries separated by commas or spaces. */
int hosts_add_list(struct hosts *hosts, const char *list, const char *presets, struct error *err);

bool host_entry_matches(const struct host_entry *entry, const struct attempt *attempt);
bool hosts_match(const struct hosts *hosts, const struct attempt *attempt);
/* Whether one of them matches all that `entry` does. */
bool hosts_cover(const struct hosts *hosts, const struct host_entry *entry);
bool hosts_are_everything(const struct hosts *hosts);

/* Lower case, with no closing dot, and not something that a resolver could take for a number. */
bool name_is_valid(const char *name);
/* Reads a host as clients write one, with an optional port: a closing dot is dropped. */
bool host_parse(const char *text, struct address *ret);
/* The entry that allows a host on that port: just the host for the web's. Returns `ret`. */
const char *entry_for(const char *host, uint16_t port, char ret[AUTHORITY_SIZE]);
