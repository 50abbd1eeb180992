#include "wire/warden.h"

#include <string.h>

bool id_is_valid(const char *id, size_t array_size)
{
    size_t length = strnlen(id, array_size);

    return length > 0 && length < array_size && strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == length;
}
