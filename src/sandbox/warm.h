/*
 * Bodies that are started ahead of their sandboxes, for the tiers and the start commands that are slow. They
 * wait frozen, since an idle one may still take processor time. None is used twice.
 */
#pragma once

#include "sandbox/sandbox.h"
#include "sandbox/warden_client.h"

/* A change of the pools is this, and then a wish for each that is to stay, with no wait between them. */
void warm_pools_forget_wishes(void);
/* The largest wish for a pool counts. */
void warm_pool_wish(struct sandbox_template *from, enum isolation isolation, uint64_t size);
/* How many wait, in all tiers. */
uint64_t warm_count(const struct sandbox_template *from);
/* Destroys those that wait. After a crash the next server does, since no row names them. */
void warm_pools_close(void);

/* If one fits the sandbox, it becomes its body, and `ret_call` has its channel as the warden's answer. */
bool warm_take(struct sandbox *sandbox, struct warden_call *ret_call);
