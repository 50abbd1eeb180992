/* A receiver's filter of types. */
#pragma once

#include "base/export_config.h"

/* Warns of each word that no event will ever match. The settings check only how such a word starts. */
void filter_report_misses(const struct receiver *receiver);
