/*
 * A guest shares its channel's kernel lock with us, and non-blocking calls wait for that lock all the same.
 * An agent in hostile hands could hold it for ever, so a thread watches for a main thread that is stuck
 * there.
 */
#pragma once

#include "base/error.h"

/* `on_stuck` is called on the watchdog's thread, once for each guard that lasts through four ticks. */
int watchdog_start(unsigned tick_ms, void (*on_stuck)(const char *sandbox_id), struct error *err);

/* Around system calls on that sandbox's channel. They do not nest, and nothing may wait in between. */
void watchdog_guard(const char *sandbox_id);
void watchdog_relax(void);
