/* Allocation that ends the process on failure. Sizes that a peer chooses are bounded before they get here. */
#pragma once

#include "base/cleanup.h"

#include <stddef.h>

#define _allocates_ __attribute__((returns_nonnull, warn_unused_result))

_allocates_ void *xmalloc(size_t size);
_allocates_ void *xcalloc(size_t count, size_t size);
_allocates_ void *xrealloc(void *old, size_t size);
_allocates_ char *xstrdup(const char *text);
/* The copy is followed by a NUL. */
_allocates_ char *xmemdup(const void *data, size_t size);
_allocates_ _printf_(1, 2) char *xasprintf(const char *format, ...);
