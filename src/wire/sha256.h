#pragma once

#include "base/cursor.h"

#define SHA256_HEX_SIZE 65

/* Returns `ret`. */
const char *sha256_hex(struct cursor bytes, char ret[SHA256_HEX_SIZE]);
