#pragma once

#include <stdbool.h>

/* Weakest first. Only their names are stored. */
enum isolation {
    ISOLATION_AUTO,
    ISOLATION_CONTAINER,
    ISOLATION_MICROVM_EMULATED, /* its jail is the only boundary */
    ISOLATION_POD,              /* it is only as strong as the cluster's runtime, which we cannot judge */
    ISOLATION_GVISOR,
    ISOLATION_MICROVM,
    ISOLATION_COUNT
};

const char *isolation_name(enum isolation isolation);
bool isolation_parse(const char *name, enum isolation *ret);

/* Its layer is a disk that only a machine can read, and it can mount nothing of the host's. */
static inline bool isolation_is_machine(enum isolation isolation)
{
    return isolation == ISOLATION_MICROVM || isolation == ISOLATION_MICROVM_EMULATED;
}
