#include "warden/embedded.h"

#include "base/embed.h"
#include "embedded_files.h"

EMBED_FILE(embedded_agent, EMBEDDED_AGENT)
EMBED_FILE(embedded_base_script, EMBEDDED_BASE_SCRIPT)
EMBED_FILE(embedded_furnish_script, EMBEDDED_FURNISH_SCRIPT)
EMBED_FILE(embedded_criu_script, EMBEDDED_CRIU_SCRIPT)
EMBED_FILE(embedded_criu_shim, EMBEDDED_CRIU_SHIM)
EMBED_FILE(embedded_gvisor_agent, EMBEDDED_GVISOR_AGENT)
EMBED_FILE(embedded_gvisor_monitor, EMBEDDED_GVISOR_MONITOR)
EMBED_FILE(embedded_gvisor_script, EMBEDDED_GVISOR_SCRIPT)
EMBED_FILE(embedded_microvm_agent, EMBEDDED_MICROVM_AGENT)
EMBED_FILE(embedded_microvm_monitor, EMBEDDED_MICROVM_MONITOR)
EMBED_FILE(embedded_microvm_script, EMBEDDED_MICROVM_SCRIPT)
EMBED_FILE(embedded_pod_agent, EMBEDDED_POD_AGENT)
EMBED_FILE(embedded_pod_outlet, EMBEDDED_POD_OUTLET)
EMBED_FILE(embedded_ram_shim, EMBEDDED_RAM_SHIM)
EMBED_FILE(embedded_images_program, EMBEDDED_IMAGES_PROGRAM)
