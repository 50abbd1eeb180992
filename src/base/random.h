/* Unguessable values, from the kernel. */
#pragma once

#include <stddef.h>

void random_bytes(void *to, size_t size);
/* Both fill `size` - 1 characters and a NUL. */
void random_hex(char *to, size_t size);
void random_name(char *to, size_t size); /* a letter, then letters and digits: five bits each */

#define UUID_SIZE 37
void random_uuid(char ret[UUID_SIZE]);
