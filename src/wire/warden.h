/*
 * All that api may ask of root: fixed-size messages of ids and numbers, over SOCK_SEQPACKET. Both ends are
 * the same program, so there is no version.
 */
#pragma once

#include "base/config.h"
#include "base/local_server.h"
#include "wire/message.h"
#include "wire/seal.h"
#include "wire/transit.h"

#define SANDBOX_ID_SIZE 27 /* 26 characters of five bits, and a NUL */
#define TEAM_SIZE 32
#define TEMPLATE_ID_SIZE 64
#define BASE_TEMPLATE "base"
/* The root of containers that run hutch-images, with the host's /usr, and never any code of a guest's. */
#define WORKSHOP_TEMPLATE "workshop"
#define IMAGES_PROGRAM "/hutch-images"
/* The most trees that may lie on one another: the kernel takes their paths in 256 bytes. */
#define TREE_DEPTH_MAX 5

enum warden_operation {
    WARDEN_CREATE = 1,  /* a new layer, and a sandbox on it; the reply carries the channel */
    WARDEN_BOOT,        /* the same on the layer that a stop left */
    WARDEN_REOPEN,      /* the channel of a live sandbox; -ESRCH if only its layer is left, else -ENOENT */
    WARDEN_CAPTURE,     /* the reply carries a struct capture for a live sandbox */
    WARDEN_WATCH_EXECS, /* the reply carries a socket with a struct execution for each program that it starts
                         */
    WARDEN_FREEZE,
    WARDEN_THAW,
    WARDEN_MEASURE,
    WARDEN_EXPLAIN, /* thaws a jail; fails with -EOWNERDEAD and the reason, if its guest has ended */
    WARDEN_FLUSH,   /* before a stop: its guest puts what it has written into its layer */
    WARDEN_STOP,    /* ends its processes and syncs its layer */
    WARDEN_DESTROY, /* answers once its processes are gone, and then removes the rest */
    WARDEN_READY,   /* api is about to serve */

    WARDEN_SNAPSHOT, /* of the sandbox; the reply has the generation of its files */
    WARDEN_SHELVE,   /* makes the layer that a destroy has kept into that snapshot */
    WARDEN_COPY,     /* a layer for the sandbox, from the snapshot; a boot or a restore follows */
    WARDEN_RESTORE,  /* as a boot, with the snapshot's memory */
    WARDEN_DELETE_SNAPSHOT,
    WARDEN_CREATE_VOLUME, /* `id` is the volume's, and limits.disk its size */
    WARDEN_DELETE_VOLUME,
    WARDEN_CREATE_TREE, /* empty; it lies on `template_id`, if that is given */
    WARDEN_SYNC_TREES,
    WARDEN_DELETE_TREE, /* once a workshop has emptied its parts */
    WARDEN_CLAIM_SHARE, /* `id` is an offer's; the reply carries a file with its struct share_facts */
    WARDEN_DELETE_SHARE,

    /* The next four come with a socket, for a sealed stream. Packing replies with usage.disk. */
    WARDEN_PACK_FILES,
    WARDEN_PACK_MEMORY,
    WARDEN_UNPACK_FILES,     /* into a new layer */
    WARDEN_UNPACK_MEMORY,    /* makes that snapshot of the layer, with it */
    WARDEN_DESCRIBE_RUNTIME, /* the reply carries a file with what the tier's saved memory depends on */

    WARDEN_LIST_SANDBOXES, /* the reply carries a file of ids, each followed by a NUL */
    WARDEN_LIST_SNAPSHOTS,
    WARDEN_LIST_TREES,
    WARDEN_LIST_SHARES,
    WARDEN_LIST_VOLUMES,
};

/* Slow work has its own socket and workers, so it never holds up a create. */
enum warden_lane {
    WARDEN_LANE_QUICK,
    WARDEN_LANE_SLOW,
    WARDEN_LANE_HEAVY, /* may take minutes, so it does not hold up a kill or a pause either */
    WARDEN_LANE_COUNT
};

enum {
    WARDEN_WITH_MEMORY = 1,
    WARDEN_LASTING = 2,       /* it must outlive a power loss */
    WARDEN_OF_SNAPSHOT = 4,   /* `id` names a snapshot */
    WARDEN_UNRESERVED = 8,    /* the pool need not grow ahead for its whole disk */
    WARDEN_WITH_CAPTURE = 16, /* the reply to a start may carry a struct capture after the channel */
    WARDEN_KEEPS_FILES = 256, /* a destroy leaves a layer that has been written to */
};

enum remains {
    REMAINS_NONE,
    REMAINS_BLANK,
    REMAINS_CHANGED,
    REMAINS_IN_THE_WAY /* changed, but the pool needs their room at once */
};

#define ATTACHMENTS_MAX 8
#define ATTACHMENT_PATH_SIZE 256

/* The folders of a template's tree, and a team's downloads and uploads. Only workshops write to them. */
enum part {
    PART_FILES,
    PART_SITE,
    PART_GVISOR,
    PART_MACHINE,
    PART_STORE,
    PART_COUNT
};

/* How a folder of the host is shared. Clients send these numbers, and the warden stores them. */
enum share_mode {
    SHARE_COPY_ON_WRITE,
    SHARE_READ_ONLY,
    SHARE_IN_PLACE,
    SHARE_MODE_COUNT
};

/* A mount in a sandbox. Only the sandbox's own first process looks at the path, from inside. */
struct attachment {
    enum {
        ATTACH_VOLUME,
        ATTACH_SNAPSHOT, /* these two: the whole tree, to be read */
        ATTACH_TEMPLATE,
        ATTACH_PART, /* these two: only in a workshop */
        ATTACH_HOST_PROGRAMS,
        ATTACH_SHARE,
        ATTACH_SHARE_VIEW, /* a copy-on-write one, to be read */
    } kind;
    enum part part;
    char id[SANDBOX_ID_SIZE];
    char tree[SANDBOX_ID_SIZE];     /* what is to be read lies on it. A microVM has only its own */
    uint8_t is_bare;                /* without the site, or a view without the host's folder */
    enum share_mode mode;           /* the warden checks it against the offer */
    uint16_t uid, gid;              /* a share's owner, as the guest sees it */
    char snapshot[SANDBOX_ID_SIZE]; /* a view has that one's changes, or none */
    char path[ATTACHMENT_PATH_SIZE];
};

struct warden_request {
    uint64_t serial;
    uint32_t operation;
    uint32_t flags;
    uint32_t isolation;
    uint32_t attachment_count;
    struct limits limits;
    uint64_t size; /* of what is to be unpacked */
    char id[SANDBOX_ID_SIZE];
    char snapshot_id[SANDBOX_ID_SIZE];
    char template_id[SANDBOX_ID_SIZE]; /* a tree */
    struct attachment attachments[ATTACHMENTS_MAX];
};

struct usage {
    uint64_t cpu_ns;
    uint64_t memory; /* without the page cache */
    uint64_t cache;
    uint64_t disk;
    uint64_t out_of_memory_kills;
};

#define WARDEN_REPLY_FDS 5
#define WARDEN_NO_FDS                                                                                        \
    {                                                                                                        \
        -1, -1, -1, -1, -1                                                                                   \
    }

struct warden_reply {
    uint64_t serial;
    struct error error; /* its code is 0 on success */
    struct usage usage;
    uint64_t generation;  /* equal for two snapshots of a sandbox if its files did not change between them */
    enum remains remains; /* with WARDEN_KEEPS_FILES */
};

/* A code of 0 means no refusal. */
struct tier_standing {
    struct error refusal;
    struct error memory_refusal;
};

#define DOOR_NAME_SIZE 64
#define BASE_DIGEST_SIZE 72
#define REGISTRY_LOGIN_SIZE 8192

/* What api is given at its start, in a memfd. PEM text follows it, or for a node what credentials_read()
 * gives. */
struct api_handover {
    struct config config; /* default_isolation is resolved */
    struct tier_standing tiers[ISOLATION_COUNT];
    uint32_t uid;
    char api_key[API_KEY_SIZE];
    struct seal_key seal_key; /* the public one */
    struct transit_key parcel_key;
    char registry_login[REGISTRY_LOGIN_SIZE]; /* USER:PASSWORD for cluster.registry, or "" */
    bool pem_is_issuer;
    bool is_ephemeral;
    uint64_t base_size;
    char base_digest[BASE_DIGEST_SIZE];
    bool base_is_empty;        /* api is to build it from an image */
    char door[DOOR_NAME_SIZE]; /* see wire/share.h */
};

static inline bool tier_is_available(const struct api_handover *server, enum isolation isolation)
{
    return isolation >= server->config.minimum_isolation && isolation < ISOLATION_COUNT &&
           server->tiers[isolation].refusal.code == 0;
}

/* The value that comes with api's SIGTERM. A node's pod is about to lose all its processes. */
enum api_stop {
    API_STOP,
    API_STOP_AND_PARK
};

/* For builds and pools, which need snapshots that a pod cannot give. */
static inline enum isolation default_local_tier(const struct api_handover *server)
{
    return server->config.default_isolation != ISOLATION_POD ? server->config.default_isolation
           : tier_is_available(server, ISOLATION_CONTAINER)  ? ISOLATION_CONTAINER
                                                             : ISOLATION_GVISOR;
}

/* The descriptors that api starts with. */
enum {
    API_FD_HANDOVER = 3,
    API_FD_LISTENER,
    API_FD_DATA_FOLDER,
    API_FD_EGRESS_DOOR, /* the supervisor sends a byte and both links for each egress that it starts */
    API_FD_DIALER,      /* its other end is closed unless the server is a node */
    API_FD_FIRST_LANE
};
#define API_FD_END (API_FD_FIRST_LANE + WARDEN_LANE_COUNT)

/* Whether the array holds a terminated name of lower-case letters and digits, which is safe as a file name.
 */
bool id_is_valid(const char *id, size_t array_size);
