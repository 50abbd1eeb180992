#include "base/random.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = getrandom((char *)to + done, size - done, 0);

        if (n < 0 && errno != EINTR)
            abort();
        if (n > 0)
            done += (size_t)n;
    }
}

static void fill_from(const char *alphabet, unsigned alphabet_size, char *to, size_t size)
{
    random_bytes(to, size - 1);
    for (size_t i = 0; i < size - 1; i++)
        to[i] = alphabet[(uint8_t)to[i] % alphabet_size];
    to[size - 1] = '\0';
}

void random_hex(char *to, size_t size)
{
    fill_from("0123456789abcdef", 16, to, size);
}

void random_name(char *to, size_t size)
{
    fill_from("abcdefghijkmnpqrstuvwxyz23456789", 32, to, size);
    if (to[0] <= '9')
        to[0] = (char)(to[0] - '2' + 'a');
}

void random_uuid(char ret[UUID_SIZE])
{
    char digits[31];

    random_hex(digits, sizeof digits);
    snprintf(ret, UUID_SIZE, "%.8s-%.4s-4%.3s-8%.3s-%.12s", digits, digits + 8, digits + 12, digits + 15,
             digits + 18);
}
