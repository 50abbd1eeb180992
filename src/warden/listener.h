#pragma once

#include "base/config.h"

/* Returns a socket that is bound but not yet listening, so a taken port shows before the long first start. */
int listener_bind(const struct address *address, struct error *err);
/* The URL that reaches the server from its own machine. */
void listener_local_url(const struct config *config, char *ret_local_url, size_t size);
void listener_warn_if_plain(const struct config *config);
