/* .dockerignore: which files of a folder stay out of a build's context. */
#pragma once

#include "base/json.h"

/* The rules are an array, to json_decref(). NULL stands for none. */
int ignore_parse(struct cursor text, json_t **ret_rules, struct error *err);
/* `path` is clean and relative. The last rule that matches it, or a folder above it, decides. */
bool ignore_excludes(const json_t *rules, const char *path);
/* Whether a "!" rule could bring back something inside an excluded folder. */
bool ignore_has_exception_in(const json_t *rules, const char *folder);
