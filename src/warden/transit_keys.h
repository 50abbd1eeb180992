/* What a node's credentials hold for things that travel. Only root reads the transit-key itself. */
#pragma once

#include "wire/warden.h"

/* `purpose` is one of wire/transit.h's. */
int transit_key_load(const struct cluster_config *config, const char *purpose, struct transit_key *ret,
                     struct error *err);
/* Gives api its key and the registry's login. Does nothing for a single server. */
int transit_hand_over(struct api_handover *handover, struct error *err);
