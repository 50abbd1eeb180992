/* Bodies that are started ahead of their sandboxes, for the tiers that are slow to start. They wait frozen,
 * since an idle gVisor still takes processor time. None is used twice.
 */
#pragma once

#include "sandbox/warden_client.h"

void warm_pools_open(void);
/* Destroys those that wait. After a crash the next server does, since no row names them. */
void warm_pools_close(void);
/* If there is one that this request would have made, gives its id, and its channel as the warden's answer. */
bool warm_take(const struct warden_request *create, char ret_body[SANDBOX_ID_SIZE],
               struct warden_call *ret_call);
