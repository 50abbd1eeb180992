/* A template as an OCI archive. */
#pragma once

#include "cli/client/command.h"

/* `file` may be "-". It appears only once it is whole. Returns an exit status, or -errno. */
int template_export(const struct command *command, const char *name, const char *file, struct error *err);
