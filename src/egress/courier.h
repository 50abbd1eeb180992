/* Posts what api hands over to the operator's receivers, with the headers and signatures that only egress
 * has. */
#pragma once

#include "egress/tenant.h"

/* Takes the descriptor. */
void courier_open(const struct egress *egress, int link_fd);
