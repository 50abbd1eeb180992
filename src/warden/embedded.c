#include "warden/embedded.h"

#include "base/embed.h"
#include "embedded_files.h"

EMBED_FILE(embedded_agent, EMBEDDED_AGENT)
EMBED_FILE(embedded_base_script, EMBEDDED_BASE_SCRIPT)
EMBED_FILE(embedded_furnish_script, EMBEDDED_FURNISH_SCRIPT)
EMBED_FILE(embedded_criu_script, EMBEDDED_CRIU_SCRIPT)
EMBED_FILE(embedded_criu_shim, EMBEDDED_CRIU_SHIM)
