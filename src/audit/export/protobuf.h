/* The little of protobuf's wire format that OTLP needs. Each writer adds one field. */
#pragma once

#include "base/buffer.h"

void protobuf_add_varint(struct buffer *out, unsigned field, uint64_t value);
void protobuf_add_fixed64(struct buffer *out, unsigned field, uint64_t value);
void protobuf_add_bytes(struct buffer *out, unsigned field, struct cursor bytes);
/* It must be UTF-8. */
void protobuf_add_text(struct buffer *out, unsigned field, const char *text);

/* What is added between the two is a message in that field. */
size_t protobuf_begin(struct buffer *out, unsigned field);
void protobuf_end(struct buffer *out, size_t begun);

/* Find the first such field. A message that is cut short gives what there is of it. */
bool protobuf_find_message(struct cursor message, unsigned field, struct cursor *ret);
bool protobuf_find_varint(struct cursor message, unsigned field, uint64_t *ret);
