/*
 * A template boots once for each size of machine, and is saved twice on its way:
 *
 *   originals/KEY.bare    before it has mounted anything, for sandboxes that bring their own files
 *   originals/KEY.ready   with its root mounted
 *   originals/KEY.disk    the disk that it has mounted
 */
#pragma once

#include "warden/tiers/microvm/machine.h"

#define ORIGINAL_PATH_SIZE 128

struct original {
    char bare[ORIGINAL_PATH_SIZE], ready[ORIGINAL_PATH_SIZE], disk[ORIGINAL_PATH_SIZE];
    int use_fd; /* keeps them from being deleted */
};

/* Makes it if need be, in the launch's name and before that has any process. */
int original_open(const struct site *site, const struct launch *launch, struct original *ret,
                  struct error *err);
void original_close(struct original *original);
