/* Under which names the console is served, and from where its sessions are taken. Each gives -EACCES. */
#pragma once

#include "api/request.h"

/* Any other name is somebody's who has pointed it at this server. */
int console_check_host(const struct request *request, struct error *err);
/* The same, and that no other site's page has made the request. */
int console_check_origin(const struct request *request, struct error *err);
