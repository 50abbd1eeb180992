#include "warden/embedded.h"

#include "base/embed.h"
#include "embedded_files.h"

EMBED_FILE(embedded_agent, EMBEDDED_AGENT)
EMBED_FILE(embedded_base_script, EMBEDDED_BASE_SCRIPT)
EMBED_FILE(embedded_furnish_script, EMBEDDED_FURNISH_SCRIPT)
