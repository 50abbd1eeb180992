#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The system calls that a container may make. */
int container_filter_compile(struct buffer *ret_program, struct error *err);
