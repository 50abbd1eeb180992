/* How api and egress give up root. Each calls this first thing after its exec, before any hostile byte. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/log.h"

#include <sys/types.h>

/* Reads and closes the memfd that the supervisor wrote: a struct, and whatever follows it. */
int handover_read(int fd, void *ret, size_t size, struct buffer *ret_rest, struct error *err);

/* Names the process, and has the libraries read the system's files, which are about to go out of sight. */
void confine_begin(const char *name, enum log_level log_level);
/* Its root becomes its data folder, and it has no network. */
int confine_api(uid_t uid, struct error *err);
/* It has the host's network, and a root that holds only a copy of /etc/hosts. */
int confine_egress(uid_t uid, struct error *err);
/* Its pod gives it its root and its user. */
int confine_gateway(struct error *err);
