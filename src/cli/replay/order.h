/* The order in which a sandbox's events are replayed. It does no I/O. */
#pragma once

#include "base/json.h"

/*
 * A signal or a file call is recorded at its reply, so the end of a command that it brought about can be
 * ahead of it in the trail. A replay would wait for that end in vain, so this puts such a call first.
 */
void order_causes_first(json_t *events);
