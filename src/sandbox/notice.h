/*
 * A notice has a node fetch a sandbox's template before the sandbox is paused for its move. It is sealed
 * text, which a gateway passes from one node to the other.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Pushes the template, and gives a string. */
int notice_write(struct sandbox *sandbox, json_t **ret, struct error *err);
/* Returns once the template is ready, and keeps it for some minutes. */
int notice_follow(const char *notice, struct error *err);
