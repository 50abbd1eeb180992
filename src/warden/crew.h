/*
 * The supervisor's children. api, the workers, the keeper and the door start together and are replaced
 * together. egress is replaced by itself, so that a guest that crashes it costs its neighbours no more than
 * their connections.
 */
#pragma once

#include "base/buffer.h"
#include "warden/site.h"

#define CREW_SIZE_MAX 48

struct crew_orders {
    const struct site *site;
    struct api_handover handover;
    struct buffer pem;
    uid_t egress_uid;
    int host_network_fd;
    int listen_fd;
    int share_door_fd;
    int program_fd; /* our own executable, which an upgrade may since have replaced */
};

struct crew {
    struct crew_member {
        pid_t pid; /* 0 once it has ended */
        const char *name;
    } members[CREW_SIZE_MAX];
    size_t count;
    pid_t api;
    int egress_door_fd;
};

int crew_start(struct crew *crew, const struct crew_orders *orders, struct error *err);
bool crew_has_egress(const struct crew *crew);
int crew_start_egress(struct crew *crew, const struct crew_orders *orders, struct error *err);
/* Reaps without waiting. Returns whether a member other than egress has ended, and if so says how. */
bool crew_lost_member(struct crew *crew, struct error *ret_how);
/* Lets api and the workers finish what they are doing for a while, and then kills them. */
void crew_stop(struct crew *crew, enum api_stop how);
