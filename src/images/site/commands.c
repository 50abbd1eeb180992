#include "images/site/site.h"

const struct images_command site_commands[] = {
    {"furnish", site_furnish},
    {"scrub", site_scrub},
    {"machine", site_machine},
    {0},
};
