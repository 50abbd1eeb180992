/*
 * Which of a fleet's nodes builds a recipe for its first use. A claim lapses unless it is renewed, so a dead
 * node holds nobody up for long. On a single server all of these do nothing.
 */
#pragma once

#include "base/error.h"

#define ERECIPECLAIMED ENOLCK

void recipe_claims_open(void);
/* -ERECIPECLAIMED if another node has it. */
int recipe_claim(const char *team, const char *name, struct error *err);
/* Claims it if it can, for as long as a build of it is under way here. */
void recipe_claim_keep(const char *team, const char *name);
void recipe_claim_release(const char *team, const char *name);
