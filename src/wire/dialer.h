/*
 * api sends the dialer a u32: 0 for the Kubernetes API, or the IPv4 address of a sandbox's pod, whose porter
 * it wants. It answers with a struct error, and on success with these descriptors.
 */
#pragma once

enum {
    DIALED_SOCKET, /* on its way there */
    DIALED_TOKEN,  /* empty for a pod */
    DIALED_COUNT
};
