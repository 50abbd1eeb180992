/* Files built into the program, so that it is one file. */
#pragma once

#include "base/cursor.h"

struct cursor embedded_agent(void);
/* Followed by a NUL. */
struct cursor embedded_base_script(void);
struct cursor embedded_furnish_script(void);
struct cursor embedded_criu_script(void);
struct cursor embedded_criu_shim(void);
