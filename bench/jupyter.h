/* jupyter_client driving a stock ipykernel, both inside a sandbox. */
#pragma once

#include "samples.h"
#include "sandbox.h"

/* How cells are paced, here and in hutch. */
#define CELL_PAUSE_MS 10
#define CELLS_DROPPED 3

/* Starts one kernel, times `count` cells of 1+1 after those that are dropped, and ends the kernel. */
int jupyter_sample(const struct sandbox *sandbox, size_t count, struct samples *starts, struct samples *cells,
                   struct error *err);
