/* The options that serve and gateway share: --listen, --config and --set. */
#pragma once

#include "base/config.h"

#include <getopt.h>

#define SETTINGS_OPTIONS                                                                                     \
    {"listen", required_argument, NULL, 'l'}, {"config", required_argument, NULL, 'c'},                      \
    {                                                                                                        \
        "set", required_argument, NULL, 's'                                                                  \
    }

/* Once the command has been through its options. Returns 0, or the exit status of a failure that it has
 * reported. */
int settings_read(int argc, char **argv, const struct option *options, const char *usage, struct config *ret);
