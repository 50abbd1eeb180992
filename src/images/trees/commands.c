#include "images/images.h"

const struct images_command tree_commands[] = {{0}};
