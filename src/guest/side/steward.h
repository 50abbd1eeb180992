/* The agent's end of the side link: it tunnels the sandbox's traffic, and carries out the monitor's orders.
 */
#pragma once

#include "wire/capture.h"
#include "wire/side.h"

struct steward {
    struct capture capture;
    bool is_redirected; /* a connection's own address does not say where it was going */
    /* All optional. */
    int (*begin)(const struct order *order, struct error *err);
    int (*hold)(struct error *err);
    int (*wake)(const struct order *order, struct error *err);
    void (*step)(void);
};

/* Opens its capture, for traffic that a nat table sends to CAPTURE_PORT. */
int steward_await_redirected(struct steward *steward, struct error *err);
/* Runs the agent. It takes no request before its first order to begin. */
int steward_run(const struct steward *steward);
/* Sets the limit of processes that commands inherit. */
int limit_processes(uint64_t most, struct error *err);
