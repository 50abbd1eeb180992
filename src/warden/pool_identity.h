/*
 * The kernel tells btrfs filesystems apart by an id in their superblock, and confuses or refuses two with the
 * same. So a pool's id is derived from its file, and a copy of the file gets its own.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define POOL_ID_SIZE 16
#define POOL_ID_TEXT_SIZE 37

int pool_id_of_file(int image_fd, uint8_t ret[POOL_ID_SIZE], struct error *err);
/* As a UUID. Returns `ret`. */
const char *pool_id_format(const uint8_t id[POOL_ID_SIZE], char ret[POOL_ID_TEXT_SIZE]);
/* Only for a pool that is not mounted. */
int pool_claim_identity(int image_fd, struct error *err);
