/* The egress process: the one way out of every sandbox. */
#pragma once

#include "wire/egress.h"

/* Enters the host's network, and reads all that confinement is about to hide. */
int egress_prepare(const struct egress_handover *handover, struct error *err);
/* Serves until api's link closes. */
int egress_run(const struct egress_handover *handover, struct cursor pems, struct error *err);
