/* What an error means to a client, the same from a server and from a gateway. */
#pragma once

struct http_meaning {
    int number;
    int status;
    int rpc_status; /* Connect has fewer */
    const char *rpc_code;
};

/* `code` is -errno. NULL for one that no client should have met. */
const struct http_meaning *http_meaning_of(int code);
