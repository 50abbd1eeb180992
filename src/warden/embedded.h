/* Files built into the program, so that it is one file. */
#pragma once

#include "base/cursor.h"

struct cursor embedded_agent(void);
/* Followed by a NUL. */
struct cursor embedded_base_script(void);
struct cursor embedded_furnish_script(void);
struct cursor embedded_criu_script(void);
struct cursor embedded_criu_shim(void);
struct cursor embedded_gvisor_agent(void);
struct cursor embedded_gvisor_monitor(void);
struct cursor embedded_gvisor_script(void);
struct cursor embedded_microvm_agent(void);
struct cursor embedded_microvm_monitor(void);
struct cursor embedded_microvm_script(void);
struct cursor embedded_pod_agent(void);
struct cursor embedded_pod_outlet(void);
struct cursor embedded_ram_shim(void);
struct cursor embedded_images_program(void);
