/* A container's channel: two pipes. They have no name but the agent's own descriptors, by which they are
 * reopened. */
#pragma once

#include "warden/tier.h"

struct channel_pipes {
    int host[CHANNEL_ENDS];
    int from_host; /* the agent's ends */
    int to_host;
    uint64_t inodes[CHANNEL_ENDS];
};

#define CHANNEL_PIPES_NONE                                                                                   \
    {                                                                                                        \
        .host = {-1, -1}, .from_host = -1, .to_host = -1                                                     \
    }

int channel_pipes_make(struct channel_pipes *pipes, struct error *err);
void channel_pipes_close(struct channel_pipes *pipes);
/* -ESRCH unless that process holds these very pipes. */
int channel_pipes_reopen(pid_t agent, const uint64_t inodes[CHANNEL_ENDS], int ret[CHANNEL_ENDS],
                         struct error *err);
