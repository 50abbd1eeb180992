/* api sends the dialer one byte. It answers with a struct error, and on success with these descriptors. */
#pragma once

enum {
    DIALED_SOCKET, /* on its way to the Kubernetes API */
    DIALED_TOKEN,
    DIALED_COUNT
};
