/* What a workshop adds to a template's tree for this host, and takes away again. */
#pragma once

#include "sandbox/template.h"

/* Before any start on it. Only the first call since the server's start, for each kind of tier, does work. */
int template_furnish(struct sandbox_template *from, enum isolation isolation, struct error *err);
/* With all of its parts. */
int template_tree_remove(const char *id, struct error *err);
