#pragma once

#include <stdbool.h>

/* Weakest first. The numbers are stored and sent, so they never change. */
enum isolation {
    ISOLATION_AUTO,
    ISOLATION_CONTAINER,
    ISOLATION_GVISOR,
    ISOLATION_MICROVM,
    ISOLATION_COUNT
};

const char *isolation_name(enum isolation isolation);
bool isolation_parse(const char *name, enum isolation *ret);
