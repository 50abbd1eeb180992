#pragma once

#include "warden/pool.h"

/* The process that keeps the pool's size in step with its use. */
__attribute__((noreturn)) void keeper_run(const struct pool *pool);
