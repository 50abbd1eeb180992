/* JSON as OTLP's attributes. */
#pragma once

#include "base/json.h"

/* Adds an event's data to a flat object, as hutch.data.NAME or under OpenTelemetry's own name for it. */
void attributes_flatten(json_t *data, json_t *flat);
/* Each is a KeyValue in that field. Long values are cut. Returns how many found no room. */
size_t attributes_encode(struct buffer *out, unsigned field, json_t *flat);
