/*
 * What the warden remembers of a host folder, so that it can mount it again after any restart. It is an offer
 * until api claims it for a create, which it can do once.
 */
#pragma once

#include "warden/site.h"
#include "wire/share.h"

#include <sys/types.h>

#define SHARE_GROUPS_MAX 64

/* Tells a folder from another that has taken its place. A device's number does not outlast a reboot. */
struct folder_identity {
    uint64_t inode;
    int64_t born_s;
    uint32_t born_ns;
    uint32_t owner;
};

/* As it is stored. */
struct share {
    uint32_t version;
    uint32_t group_count;
    uint32_t groups[SHARE_GROUPS_MAX]; /* the caller's; the first is its own */
    uint32_t uid, gid;                 /* these two become the sandbox's user's */
    struct folder_identity identity;
    struct share_facts facts;
};

int share_store_offer(const struct pool *pool, struct share *share, char ret_id[SANDBOX_ID_SIZE],
                      struct error *err);
/* Deletes the offers that nobody came for. Returns how many of that caller's are left. */
size_t share_expire_offers(const struct pool *pool, uid_t caller);
/* -ERANGE if there is no such offer. */
int share_claim(const struct pool *pool, const char *id, struct share *ret, struct error *err);
int share_read(const struct pool *pool, const char *id, struct share *ret, struct error *err);
/* A snapshot's commit has the record's name, and not yet its bytes. */
int share_sync(const struct pool *pool, const char *id, struct error *err);
int share_delete(const struct pool *pool, const char *id, struct error *err);

bool share_caller_is_in(const struct share *share, gid_t group);
