#include "base/units.h"

#include "base/text.h"

#include <stdio.h>
#include <strings.h>

#define DIGITS "0123456789"

struct unit {
    const char *names; /* separated by commas */
    uint64_t factor;
};

static bool is_listed(const char *names, const char *word)
{
    struct cursor list = cursor_of_string(names), name;

    while (cursor_field(&list, ',', &name))
        if (name.size == strlen(word) && strncasecmp((const char *)name.data, word, name.size) == 0)
            return true;
    return false;
}

static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *ret)
{
    size_t length = strspn(text, DIGITS);
    uint64_t whole, fraction = 0, scale = 1;

    if (!text_to_u64(cursor_of(text, length), &whole))
        return false;
    text += length;
    if (*text == '.') {
        length = strspn(++text, DIGITS);
        if (length > 6 || !text_to_u64(cursor_of(text, length), &fraction))
            return false;
        for (text += length; length > 0; length--)
            scale *= 10;
    }
    text += strspn(text, " \t");

    for (size_t i = 0; i < count; i++)
        if (is_listed(units[i].names, text))
            return !__builtin_mul_overflow(whole, units[i].factor, &whole) &&
                   !__builtin_add_overflow(whole, fraction * units[i].factor / scale, ret);
    return false;
}

bool units_parse_size(const char *text, uint64_t *ret_bytes)
{
    static const struct unit units[] = {
        {",b", 1},
        {"k,kb,ki,kib", KIB},
        {"m,mb,mi,mib", MIB},
        {"g,gb,gi,gib", GIB},
        {"t,tb,ti,tib", 1024 * GIB},
    };

    return parse_scaled(text, units, ARRAY_SIZE(units), ret_bytes);
}

bool units_parse_duration(const char *text, uint64_t *ret_ms)
{
    static const struct unit units[] = {
        {"ms", 1},
        {",s,sec,second,seconds", 1000},
        {"m,min,minute,minutes", 60000},
        {"h,hour,hours", 3600000},
        {"d,day,days", 86400000},
    };

    return parse_scaled(text, units, ARRAY_SIZE(units), ret_ms);
}

bool units_parse_thousandths(const char *text, uint64_t *ret)
{
    return parse_scaled(text, &(struct unit){",", 1000}, 1, ret);
}

bool units_parse_bool(const char *text, bool *ret)
{
    if (!is_listed("true,yes,on,1,false,no,off,0", text))
        return false;
    *ret = is_listed("true,yes,on,1", text);
    return true;
}

const char *units_format_size(uint64_t bytes, char ret[SIZE_TEXT_SIZE])
{
    static const char *const names[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024 && unit + 1 < ARRAY_SIZE(names); unit++)
        value /= 1024;
    snprintf(ret, SIZE_TEXT_SIZE, "%.4g %s", value, names[unit]);
    return ret;
}
