/* One request and its reply, through libcurl. Only web.c uses it. */
#pragma once

#include "images/registry/web.h"

/*
 * `origin` is that of the request's URL. The errors are those of web_send(), and -EAGAIN for a transfer that
 * broke off. The reply's headers can be had from transfer_header() until the next transfer.
 */
int transfer_run(struct web *web, const struct web_request *request, const struct address *origin,
                 struct web_reply *reply, struct error *err);
/* Returns NULL if the reply has no more than `index` of that name. */
const char *transfer_header(const struct web *web, const char *name, size_t index);
