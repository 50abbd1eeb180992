/* The rules in force: the operator's, which are stored, and each sandbox's own. */
#pragma once

#include "rules/judge.h"
#include "sandbox/sandbox.h"

#define RULES_OPTION "hutch.rules"

/* Before any sandbox is taken over. */
int oversight_open(struct error *err);

const char *operators_rules_text(void);
const struct rulebook *operators_rules(void);
/* Returns once they are stored and in force. On any fault the old ones stay. */
int operators_rules_set(const char *text, struct error *err);

int own_rules_check(const char *text, struct error *err);
/* No pointer into them may be kept across a wait. */
struct rulebooks rules_of(const struct sandbox *sandbox);
void own_rules_free(struct sandbox *sandbox);
/* A sandbox's own are read before it runs, for its network. */
bool some_rule_watches_cpu(void);

/* [[RULE, VALUE], ...] */
json_t *oversight_describe_canaries(const struct sandbox *sandbox);
/* Adds NAME=value and a NUL for each. */
void oversight_add_canaries(const struct sandbox *sandbox, struct buffer *out);

/* After a change of options.decided or options.tripwire, for whoever holds its turn. */
int oversight_store(const struct sandbox *sandbox, struct error *err);
