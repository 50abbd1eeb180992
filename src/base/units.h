/* Sizes, durations and counts as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SIZE_TEXT_SIZE 24

/* "512M", "1.5 GiB", "4096". K, M, G and T are powers of 1024, with or without "B" or "iB". */
bool units_parse_size(const char *text, uint64_t *ret_bytes);
/* "250ms", "30s", "5m", "2h", "7d". A bare number is seconds. */
bool units_parse_duration(const char *text, uint64_t *ret_ms);
/* "2" or "0.5", in thousandths. */
bool units_parse_thousandths(const char *text, uint64_t *ret);
bool units_parse_bool(const char *text, bool *ret);

/* Returns `ret`, holding "512 MiB" or "1.5 GiB". */
const char *units_format_size(uint64_t bytes, char ret[SIZE_TEXT_SIZE]);
