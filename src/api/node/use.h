/* What a team holds on this node and on the others, for quotas that bind a whole fleet. Amounts are JSON
 * arrays by enum quota. */
#pragma once

#include "sandbox/teams.h"

json_t *use_describe(struct team *team);
/* By team, for those that have a quota and hold something here. */
json_t *use_describe_all(void);
/* Exact amounts were gathered for one call, and older ones do not replace them for a moment. `amounts` may be
 * NULL. */
void use_note_elsewhere(struct team *team, const json_t *amounts, bool is_exact);
/* Whether amounts that are a second old could let it pass one. */
bool use_is_near_quota(struct team *team);
