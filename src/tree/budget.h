/* What a tree may hold, and what it must leave of the disk. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it allows everything. */
struct budget {
    uint64_t max_size, max_files;
    bool spares_disk;
    uint64_t size, files;
    uint64_t room; /* what may be written before the disk is looked at again */
};

/* Counts one entry. The holes of a sparse file count too, since a copy or an export may fill them. */
int budget_spend(struct budget *budget, uint64_t size, struct error *err);
void budget_refund(struct budget *budget, uint64_t size);
/* Comes before writing that much to the filesystem of `fd`. */
int budget_claim_disk(struct budget *budget, int fd, uint64_t size, struct error *err);
