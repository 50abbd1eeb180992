/* What `hutch run` is to do. Its options fill the plan, and a profile then adds what they left open. */
#pragma once

#include "cli/client/command.h"

/* Strings are borrowed. The JSON values are never NULL, and may be changed in place. */
struct run_plan {
    const char *template;  /* NULL: base */
    json_t *words;         /* array: the command and its arguments. Empty: a login shell */
    json_t *environment;   /* object: variables of the sandbox and of the command */
    json_t *allowed;       /* array: entries as --allow takes them. Empty: the server's default */
    json_t *secrets;       /* array: names as --secret takes them */
    json_t *metadata;      /* object: labels, and hutch.* options such as hutch.memory_mb */
    const char *workspace; /* the folder on this machine, or NULL */
    bool writes_in_place;
};
