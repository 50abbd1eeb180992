/* What gVisor's kernel lacks, and its agent makes up for. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* In a copy, where closing our end of one would never reach the other. */
void reset_redirected_connections(void);

/* For an out-of-memory killer. Without one, the host would end the whole sandbox. */
void memory_guard_set(uint64_t limit);
void memory_guard_step(void);
uint64_t memory_guard_kills(void);

/* For setuid programs: the agent runs the real sudo for a client that takes its place. */
int sudo_listen(struct error *err);
void sudo_step(void);
int sudo_client(char **argv);
