#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NEVER INT64_MAX
#define RFC3339_SIZE 32

/* Milliseconds that never step back, for timeouts. */
int64_t clock_monotonic_ms(void);
/* Milliseconds since 1970, for what is stored or shown. */
int64_t clock_unix_ms(void);

/* Times outside the years 1 to 9999 are clamped, since clients cannot parse them. */
void rfc3339_format(int64_t unix_ms, char ret[RFC3339_SIZE]);
bool rfc3339_parse(const char *text, int64_t *ret_unix_ms);
