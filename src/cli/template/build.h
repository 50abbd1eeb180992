/* Has the server build a template, and shows how that goes. */
#pragma once

#include "cli/client/command.h"
#include "cli/template/source.h"

/* Adds logins and the upload to `request`. Returns an exit status, or -errno. */
int template_build(const struct command *command, json_t *request, const struct source *source,
                   struct error *err);
/* Builds one of the server's recipes on the way to something else. It writes only to standard error. */
int template_build_aside(const struct endpoint *server, const char *name, struct error *err);
