#include "images/images.h"

const struct images_command site_commands[] = {{0}};
