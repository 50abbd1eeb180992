/* A folder as an archive. The same tree gives the same bytes. */
#pragma once

#include "base/json.h"
#include "cli/template/tar.h"

/* Leaves out sockets, devices and what the rules of a .dockerignore exclude. `rules` may be NULL. */
int pack_folder(const char *path, const json_t *rules, struct sink *sink, struct error *err);
