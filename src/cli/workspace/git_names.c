#include "cli/workspace/git_names.h"

#include "base/text.h"

#include <ctype.h>

/* HFS+ and folders that fold case skip these when they compare names. */
static bool is_invisible(uint32_t c)
{
    return c == 0xAD || c == 0x34F || c == 0x61C || (c >= 0x115F && c <= 0x1160) ||
           (c >= 0x17B4 && c <= 0x17B5) || (c >= 0x180B && c <= 0x180F) || (c >= 0x200B && c <= 0x200F) ||
           (c >= 0x202A && c <= 0x202E) || (c >= 0x2060 && c <= 0x206F) || c == 0x3164 ||
           (c >= 0xFE00 && c <= 0xFE0F) || c == 0xFEFF || c == 0xFFA0 || (c >= 0xFFF0 && c <= 0xFFF8) ||
           (c >= 0x1BCA0 && c <= 0x1BCA3) || (c >= 0x1D173 && c <= 0x1D17A) || (c >= 0xE0000 && c <= 0xE0FFF);
}

/* To NTFS and FAT, closing dots and spaces mean nothing, a colon starts a stream, and git~1 is a short name.
 */
static bool is_git(struct cursor name)
{
    _auto_buffer_ struct buffer seen = {0};

    for (uint32_t c = 0; name.size > 0 && c != ':';) {
        if (!utf8_next(&name, &c))
            return false;
        if (c != ':' && !is_invisible(c))
            utf8_add(&seen, c == 0x130 || c == 0x131 ? 'i' : c);
    }

    const char *text = buffer_text(&seen), *rest = text_after_nocase(text, ".git");
    if (!rest && (rest = text_after_nocase(text, "git~")))
        rest = isdigit((uint8_t)*rest) ? rest + 1 : NULL;
    return rest && !rest[strspn(rest, ". ")];
}

bool path_passes_git(const char *path)
{
    for (;; path++) {
        size_t size = strcspn(path, "/\\");

        if (is_git(cursor_of(path, size)))
            return true;
        if (!*(path += size))
            return false;
    }
}
