#include "base/clock.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#include <stdio.h>
#include <time.h>

#define YEAR_1_MS (-62135596800000LL)
#define END_OF_YEAR_9999_MS 253402300799999LL

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_monotonic_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

void rfc3339_format(int64_t unix_ms, char ret[RFC3339_SIZE])
{
    unix_ms = MAX_OF(YEAR_1_MS, MIN_OF(unix_ms, END_OF_YEAR_9999_MS));

    unsigned ms = (unsigned)((unix_ms - YEAR_1_MS) % 1000);
    time_t seconds = (unix_ms - ms) / 1000;
    char rest[20];
    struct tm t;

    gmtime_r(&seconds, &t);
    strftime(rest, sizeof rest, "%m-%dT%H:%M:%S", &t);
    snprintf(ret, RFC3339_SIZE, "%04u-%s.%03uZ", (unsigned)(t.tm_year + 1900) % 10000, rest, ms % 1000);
}

static bool read_digits(struct cursor *c, int count, int *ret)
{
    struct cursor rest = *c;
    int value = 0;

    for (uint8_t digit; count > 0; count--) {
        if (!cursor_u8(&rest, &digit) || digit < '0' || digit > '9')
            return false;
        value = value * 10 + (digit - '0');
    }
    *c = rest;
    *ret = value;
    return true;
}

static bool read_offset(struct cursor *c, int *ret_minutes)
{
    int hours = 0, minutes = 0;
    int sign = cursor_accept(c, "-") ? -1 : 1;

    /* An unescaped + in a query arrives as a space. */
    if (sign < 0 || cursor_accept(c, "+") || cursor_accept(c, " ")) {
        if (!read_digits(c, 2, &hours) || !cursor_accept(c, ":") || !read_digits(c, 2, &minutes))
            return false;
    } else if (!cursor_accept(c, "Z") && !cursor_accept(c, "z")) {
        return false;
    }
    *ret_minutes = sign * (hours * 60 + minutes);
    return true;
}

bool rfc3339_parse(const char *text, int64_t *ret_unix_ms)
{
    struct cursor c = cursor_of_string(text);
    struct tm t = {0};
    int ms = 0, offset;

    if (!read_digits(&c, 4, &t.tm_year) || !cursor_accept(&c, "-") || !read_digits(&c, 2, &t.tm_mon) ||
        !cursor_accept(&c, "-") || !read_digits(&c, 2, &t.tm_mday) || !cursor_accept(&c, "T") ||
        !read_digits(&c, 2, &t.tm_hour) || !cursor_accept(&c, ":") || !read_digits(&c, 2, &t.tm_min) ||
        !cursor_accept(&c, ":") || !read_digits(&c, 2, &t.tm_sec))
        return false;
    if (cursor_accept(&c, "."))
        for (int digit, weight = 100; read_digits(&c, 1, &digit); weight /= 10)
            ms += digit * weight;
    if (!read_offset(&c, &offset) || c.size > 0)
        return false;
    if (t.tm_mon < 1 || t.tm_mon > 12 || t.tm_mday < 1 || t.tm_mday > 31 || t.tm_hour > 23 || t.tm_min > 59 ||
        t.tm_sec > 60)
        return false;

    t.tm_year -= 1900;
    t.tm_mon -= 1;
    *ret_unix_ms = ((int64_t)timegm(&t) - (int64_t)offset * 60) * 1000 + ms;
    return true;
}
