/* URLs that let whoever has them make one upload for a team, since the SDKs send no key with it. */
#pragma once

#include "api/request.h"

/* Returns a reference. */
json_t *upload_url_make(const struct request *request, const char *name);
int upload_url_admit(struct request *request, struct error *err);
