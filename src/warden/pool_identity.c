/* `btrfstune -m` does the same, but Debian 12's cannot open a filesystem that has simple quotas. */
#include "warden/pool_identity.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SUPERBLOCK_OFFSET (64 * KIB)
#define SUPERBLOCK_MAGIC "_BHRfS_M"
#define CHECKSUM_CRC32C 0
#define CRC32C_POLYNOMIAL 0x82F63B78

struct __attribute__((packed)) superblock {
    uint32_t checksum;
    uint8_t rest_of_checksum[28];
    uint8_t id[POOL_ID_SIZE];
    uint8_t before_magic[16];
    char magic[8];
    uint8_t before_features[116];
    uint64_t incompatible_features;
    uint16_t checksum_type;
    uint8_t before_metadata_id[373];
    uint8_t metadata_id[POOL_ID_SIZE]; /* what all other blocks carry, once it differs from `id` */
    uint8_t rest[3509];
};
_Static_assert(sizeof(struct superblock) == 4096, "btrfs's superblock is one block");

int pool_id_of_file(int image_fd, uint8_t ret[POOL_ID_SIZE], struct error *err)
{
    struct statx file;

    if (statx(image_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &file) < 0)
        return error_errno(err, "look at the pool's file");

    /* A device's number may change with a reboot, so it is only the second choice. */
    uint64_t parts[] = {file.stx_ino, file.stx_mask & STATX_BTIME
                                          ? (uint64_t)file.stx_btime.tv_sec << 30 | file.stx_btime.tv_nsec
                                          : (uint64_t)file.stx_dev_major << 32 | file.stx_dev_minor};
    memcpy(ret, parts, POOL_ID_SIZE);
    return 0;
}

const char *pool_id_format(const uint8_t id[POOL_ID_SIZE], char ret[POOL_ID_TEXT_SIZE])
{
    for (int i = 0, length = 0; i < POOL_ID_SIZE; i++)
        length += snprintf(ret + length, 4, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", id[i]);
    return ret;
}

static uint32_t checksum_of(const struct superblock *block)
{
    uint32_t crc = UINT32_MAX;

    for (size_t i = offsetof(struct superblock, id); i < sizeof *block; i++) {
        crc ^= ((const uint8_t *)block)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32C_POLYNOMIAL : 0);
    }
    return htole32(~crc);
}

/* The kernel copies the change to the spare superblocks with its first commit. */
int pool_claim_identity(int image_fd, struct error *err)
{
    const uint64_t has_metadata_id = htole64(BTRFS_FEATURE_INCOMPAT_METADATA_UUID);
    struct superblock block;
    uint8_t id[POOL_ID_SIZE];
    int r = pool_id_of_file(image_fd, id, err);

    if (r < 0)
        return r;
    if (pread(image_fd, &block, sizeof block, SUPERBLOCK_OFFSET) != sizeof block ||
        memcmp(block.magic, SUPERBLOCK_MAGIC, sizeof block.magic) != 0 ||
        block.checksum_type != CHECKSUM_CRC32C || block.checksum != checksum_of(&block))
        return error_set(err, -EBADMSG,
                         "pool.img in the state folder is damaged: run \"btrfs check\" on it, or delete it "
                         "and lose all sandboxes");
    if (memcmp(block.id, id, sizeof id) == 0)
        return 0;

    if (!(block.incompatible_features & has_metadata_id))
        memcpy(block.metadata_id, block.id, sizeof id);
    block.incompatible_features |= has_metadata_id;
    memcpy(block.id, id, sizeof id);
    block.checksum = checksum_of(&block);
    if (pwrite(image_fd, &block, sizeof block, SUPERBLOCK_OFFSET) != sizeof block || fdatasync(image_fd) < 0)
        return error_errno(err, "give the copied pool an id of its own");
    return 0;
}
