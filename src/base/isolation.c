#include "base/isolation.h"

#include <strings.h>

static const char *const names[ISOLATION_COUNT] = {"auto", "container", "microvm-emulated",
                                                   "pod",  "gvisor",    "microvm"};

const char *isolation_name(enum isolation isolation)
{
    return isolation < ISOLATION_COUNT ? names[isolation] : "unknown";
}

bool isolation_parse(const char *name, enum isolation *ret)
{
    for (enum isolation i = 0; i < ISOLATION_COUNT; i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *ret = i;
            return true;
        }
    }
    return false;
}
