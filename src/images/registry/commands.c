#include "images/images.h"

const struct images_command registry_commands[] = {{0}};
