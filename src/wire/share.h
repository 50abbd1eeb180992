/*
 * How a local client offers the warden a folder: one message with its descriptor, over SOCK_SEQPACKET, and
 * one back. The kernel says who the client is.
 */
#pragma once

#include "wire/warden.h"

#include <limits.h>

#define SHARE_VERSION 1
#define SHARE_DOORS "/run/hutch-doors" /* a socket for each server */
#define SHARES_KEY "hutch.shares"      /* in a create's metadata: a line of ID:PATH for each */

struct share_offer {
    uint32_t version;
    uint32_t mode;
};

struct share_receipt {
    struct error error; /* its code is 0, or -EOPNOTSUPP if a copy would do, or another refusal */
    char id[SANDBOX_ID_SIZE];
};

/* What api learns when it claims one. */
struct share_facts {
    uint32_t mode;
    uint32_t caller;
    int64_t offered_at_ms;
    char path[PATH_MAX];
};

const char *share_mode_name(enum share_mode mode);
/* Gives SHARE_MODE_COUNT for a name that is not known. */
enum share_mode share_mode_parse(const char *name);
/* -EOPNOTSUPP if that tier cannot mount a folder in that way. */
int share_check_tier(enum isolation isolation, enum share_mode mode, struct error *err);
