#include "images/registry/commands.h"

const struct images_command registry_commands[] = {
    {"resolve", run_resolve},
    {"fetch", run_fetch},
    {"import", run_import},
    {"receive", run_receive},
    {"has", run_has},
    {"prune", run_prune},
    {0},
};
