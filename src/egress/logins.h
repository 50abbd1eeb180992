/* The host's credentials for its package mirrors, which are added to what builds read there. */
#pragma once

#include "egress/secrets.h"

struct login {
    struct address address; /* always with its port */
    char *path;             /* with no closing slash */
    struct buffer header;   /* the value of Authorization */
    struct buffer hidden;   /* blobs: what replies must not show */
};

struct logins {
    struct login *items;
    size_t count;
};

/* Takes lines as wire/egress.h describes them. One that cannot be used is logged and left out. */
void logins_read(struct cursor lines, struct logins *ret);
void logins_free(struct logins *logins);

bool logins_need_opened_tls(const struct logins *logins, const struct attempt *attempt);
/* `attempt` has the request's use and path. A request that has an Authorization of its own keeps it. */
void logins_apply(const struct logins *logins, const struct attempt *attempt, bool is_tls,
                  const struct http_head *request, struct outgoing *outgoing);
