/* The connections and requests that egress holds until they are approved. */
#pragma once

#include "base/json.h"

/* Neither waits. They take egress's "ask" and "withdraw". */
void held_traffic_add(json_t *message);
void held_traffic_withdraw(const json_t *message);
/* When egress has ended. */
void held_traffic_withdraw_all(void);
