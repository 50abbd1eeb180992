/* Bare QEMU, booting the guest that the server clones, until its agent first answers. */
#pragma once

#include "contenders.h"

/* A zeroed one is closed. */
struct cold_boot {
    struct buffer model;     /* a clone's command line */
    struct buffer arguments; /* what a boot adds to it, in the same form */
    const char *state_dir;
};

/* Takes the machine, its size and its devices from the QEMU of a sandbox in `tier`. */
int cold_boot_open(struct cold_boot *boot, const struct tier *tier, const struct bench *bench,
                   struct error *err);
void cold_boot_close(struct cold_boot *boot);
struct contender contender_cold_boot(const struct cold_boot *boot);
