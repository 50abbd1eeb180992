#include "base/presets.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <strings.h>

#define NAME_LENGTH_MAX 40

static const char shipped[] =
    "pypi=@host-pip\n"
    "npm=@host-npm\n"
    "debian=@host-apt\n"
    "github=github.com, api.github.com, codeload.github.com, uploads.github.com, *.githubusercontent.com\n"
    "gitlab=gitlab.com\n"
    "huggingface=huggingface.co:443, *.huggingface.co:443, *.hf.co:443\n"
    "anthropic=api.anthropic.com:443\n"
    "openai=api.openai.com:443\n"
    "gemini=generativelanguage.googleapis.com:443\n"
    "openrouter=openrouter.ai:443\n"
    "host-pip=\nhost-npm=\nhost-apt=\n";

void presets_init(char presets[PRESETS_SIZE])
{
    text_copy(presets, PRESETS_SIZE, shipped);
}

bool preset_name_is_valid(const char *name)
{
    size_t length = 0;

    while (isalnum((uint8_t)name[length]) || name[length] == '-' || name[length] == '_')
        length++;
    return length > 0 && length <= NAME_LENGTH_MAX && !name[length];
}

bool preset_next(struct cursor *presets, struct cursor *ret_name, struct cursor *ret_entries)
{
    return cursor_field(presets, '\n', ret_entries) && cursor_field(ret_entries, '=', ret_name);
}

static bool is_named(struct cursor name, const char *wanted)
{
    return name.size == strlen(wanted) && strncasecmp((const char *)name.data, wanted, name.size) == 0;
}

int presets_set(char presets[PRESETS_SIZE], const char *name, const char *entries, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    if (!preset_name_is_valid(name))
        return error_set(err, -EINVAL, "\"%s\" cannot name a preset: use up to %d letters, digits, - and _",
                         name, NAME_LENGTH_MAX);
    for (struct cursor rest = cursor_of_string(presets), other, its; preset_next(&rest, &other, &its);)
        if (!is_named(other, name))
            buffer_printf(&text, "%.*s=%.*s\n", (int)other.size, other.data, (int)its.size, its.data);
    for (; *name; name++)
        buffer_add_u8(&text, (uint8_t)tolower(*name));
    buffer_add_u8(&text, '=');
    for (; *entries; entries++)
        buffer_add_u8(&text, *entries == '\n' ? ' ' : (uint8_t)*entries);
    buffer_add_u8(&text, '\n');
    if (text.size >= PRESETS_SIZE)
        return error_set(err, -EINVAL, "all presets together may have %llu KiB", PRESETS_SIZE / KIB);
    text_copy(presets, PRESETS_SIZE, buffer_text(&text));
    return 0;
}

int preset_find(const char *presets, const char *name, char **ret, struct error *err)
{
    _auto_buffer_ struct buffer known = {0};

    for (struct cursor rest = cursor_of_string(presets), other, its; preset_next(&rest, &other, &its);) {
        if (is_named(other, name)) {
            *ret = xmemdup(its.data, its.size);
            return 0;
        }
        if (!cursor_accept(&other, LEARNED_PREFIX))
            buffer_printf(&known, " @%.*s", (int)other.size, other.data);
    }
    return error_set(err, -EINVAL, "there is no preset @%s: the server has%s", name, buffer_text(&known));
}
