/* Why the last few sandboxes that ended by themselves did, for whoever asks for them afterwards. */
#pragma once

#include "base/error.h"

void ending_record(const char *team, const char *sandbox_id, const char *why);
/* Adds the reason, if there is one, to an error that says that the sandbox was not found. Returns its code.
 * `team` is NULL on the data plane, where the id is the credential.
 */
int ending_explain(const char *team, const char *sandbox_id, struct error *err);
