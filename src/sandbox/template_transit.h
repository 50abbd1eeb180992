/*
 * Templates between a fleet's nodes. A template's description is small, and names its trees. Each tree is one
 * parcel, which a Record names. A node that knows a template by its description has it as absent, until it is
 * first used there.
 */
#pragma once

#include "sandbox/template.h"

/*
 * Pushes those of its trees that the registry lacks, base too, and keeps them all there for a while. Gives
 * its description, unless `ret` is NULL.
 */
int template_publish(struct sandbox_template *from, json_t **ret, struct error *err);
/* The same for one that has been published before. It asks nothing of the registry. */
int template_reserve(struct sandbox_template *from, json_t **ret, struct error *err);
/* Adds the trees that a description names to `set`, as its keys. */
void description_add_trees(const json_t *description, json_t *set);

/* Gives a reference, and never waits. Another node's base is an ordinary tree, unless ours has its digest. */
int template_from_description(const json_t *description, struct sandbox_template **ret, struct error *err);
bool tree_is_others_base(const struct sandbox_template *tree);
/*
 * Pulls those of its trees that are absent, and stores it, so that a sandbox's row may name it. The pull goes
 * on if the caller is cancelled. template_furnish() does this too.
 */
int template_bring(struct sandbox_template *from, struct error *err);
