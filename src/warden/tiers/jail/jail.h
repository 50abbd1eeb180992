/*
 * A jail holds a sandbox that has a kernel of its own. It has the namespaces, uid range, cgroups and captured
 * network of a container, a tiny root, and a monitor as its first process.
 */
#pragma once

#include "warden/tier.h"
#include "wire/monitor.h"

#define JAIL_ENTRIES_MAX 32

struct jail_entry {
    enum {
        JAIL_BORROW, /* `source` is a path of the worker's; what does not exist is left out */
        JAIL_MOUNT,  /* `fd` is a mount that is attached nowhere, or -1 with errno set */
        JAIL_FILE,   /* with `content` */
        JAIL_FOLDER,
        JAIL_PROC,
    } kind;
    char path[64];
    const char *source;
    int fd;
    struct cursor content;
    bool stays; /* once the runner has started */
};

struct jail {
    const struct launch *launch;
    uid_t first_uid;
    struct limits limits; /* of the whole jail, the kernel's own needs included */
    struct cursor monitor;
    bool is_outlet; /* its channel is a socket that cannot be reopened, and it takes no requests */
    struct monitor_plan plan;
    json_t *own_details; /* optional; its record keeps them */
    struct buffer arguments, trees;
    struct jail_entry entries[JAIL_ENTRIES_MAX];
    size_t entry_count;
    /* Optional. Runs in the jail, as its root user, when all the entries are there. */
    int (*furnish)(const struct jail *jail, struct error *err);
    const struct uid_ranges *claimed_from;
};

/* Once in each worker that starts jails. */
int jails_prepare(struct error *err);

/* Claims its uids. */
int jail_open(struct jail *jail, const struct site *site, const struct launch *launch, struct error *err);
void jail_close(struct jail *jail);
_printf_(3, 4) void jail_add(struct jail *jail, struct jail_entry entry, const char *path_format, ...);
/* From the /dev of jails, which has null, zero, full, random, urandom, tty and kvm. */
void jail_add_device(struct jail *jail, const char *name, bool stays);
#define jail_add_argument(jail, ...) buffer_printf_string(&(jail)->arguments, __VA_ARGS__)
/* It restores from that folder. */
void jail_add_saved(struct jail *jail, const char *folder);

/* Returns when its agent has answered. The caller ends what a failure leaves. */
int jail_start(struct jail *jail, const struct site *site, int ret_channel[CHANNEL_ENDS], struct error *err);
