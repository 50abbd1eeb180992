/* What a gateway spends, from which to estimate how many a large fleet needs. */
#pragma once

#include "bench.h"

int report_gateway_costs(const struct bench *bench, struct report *report, struct error *err);
