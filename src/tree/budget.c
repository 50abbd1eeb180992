#include "tree/budget.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#define DISK_RESERVE (256 * MIB)
#define DISK_STRIDE (8 * MIB)
#define BLOCK_SIZE (4 * KIB)

int budget_spend(struct budget *budget, uint64_t size, struct error *err)
{
    uint64_t most = budget->max_size;

    if (budget->max_files > 0 && budget->files >= budget->max_files)
        return error_set(err, -EFBIG, "there are more than %" PRIu64 " files: raise template.max_files",
                         budget->max_files);
    if (most > 0 && size > most - budget->size)
        return error_set(err, -EFBIG, "the files take more than %" PRIu64 " %s: raise template.max_size",
                         most % MIB ? most : (uint64_t)(most / MIB), most % MIB ? "bytes" : "MiB");
    budget->files++;
    budget->size += size;
    return 0;
}

void budget_refund(struct budget *budget, uint64_t size)
{
    budget->files -= budget->files > 0;
    budget->size -= MIN_OF(size, budget->size);
}

int budget_claim_disk(struct budget *budget, int fd, uint64_t size, struct error *err)
{
    struct statvfs disk;

    if (!budget->spares_disk)
        return 0;
    size += BLOCK_SIZE;
    if (size > budget->room) {
        if (fstatvfs(fd, &disk) < 0)
            return error_errno(err, "measure the free space of the disk");
        budget->room = size + DISK_STRIDE;
        if ((uint64_t)disk.f_bavail * disk.f_frsize < DISK_RESERVE + budget->room)
            return error_set(err, -ENOSPC,
                             "the server's disk would have less than %llu MiB free: make room, as with "
                             "\"hutch template prune\"",
                             DISK_RESERVE / MIB);
    }
    budget->room -= size;
    return 0;
}
