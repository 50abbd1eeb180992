/* One timed transfer of `size` bytes, on a new connection. `fields` route it to a sandbox, or are NULL. */
#pragma once

#include "samples.h"
#include "sandbox.h"

int time_upload(struct client *client, const char *fields, uint64_t size, struct samples *samples,
                struct error *err);
/* Of what the upload left. */
int time_download(struct client *client, const char *fields, uint64_t size, struct samples *samples,
                  struct error *err);
int time_stdout(const struct sandbox *sandbox, uint64_t size, struct samples *samples, struct error *err);
