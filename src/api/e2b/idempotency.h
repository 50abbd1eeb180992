/* Idempotency-Key: a repeat of a request that makes sandboxes gets the first answer. */
#pragma once

#include "api/request.h"
#include "store/store.h"

/* `receipt` is NULL without a key. Else the work sets its answer and has it stored, before it replies 201. */
typedef int repeatable_work(struct request *request, struct receipt_row *receipt, struct error *err);

/* Reads the body, and does the work unless it was done. */
int perform_once(struct request *request, repeatable_work *work, struct error *err);
/* Whether a request with that key has been answered here, or is under way. */
bool idempotency_key_is_known(const char *team, const char *key);
