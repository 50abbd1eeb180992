/* What an event tells of the request that caused it: how long that took, and its place in the caller's trace.
 */
#pragma once

#include "http/head.h"

#define TRACEPARENT_SIZE 56
#define CALL_FIELD ",\"call\":{"

struct span_name {
    uint8_t trace[16];
    uint8_t span[8];
};

struct audit_call {
    int64_t since_ms;
    char traceparent[TRACEPARENT_SIZE]; /* of version 00. Empty unless the request had one that is valid */
};

void audit_call_begin(struct audit_call *call, const struct http_head *request);
/* Adds the field "call" to a draft. */
void audit_call_draft(const struct audit_call *call, struct buffer *out);

/* By the rules of W3C Trace Context. */
bool traceparent_parse(const char *text, struct span_name *ret);
/* Reads two lower-case digits for each byte. */
bool hex_read(struct cursor *digits, uint8_t *ret, size_t size);
