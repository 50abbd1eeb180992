#include "images/site/sources.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/site/marks.h"
#include "images/site/view.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>

#define SOURCES_FOLDER "etc/apt/sources.list.d"
#define SOURCES_FILES_MAX 64
#define SOURCES_SIZE_MAX (256 * KIB)
#define ORIGINALS_MAX 256
#define ORIGINAL_SIZE_MAX KIB
#define STANDS_FOR " stands for "

static bool is_sources(const struct dirent *entry)
{
    return fnmatch("*.list", entry->d_name, 0) == 0 || fnmatch("*.sources", entry->d_name, 0) == 0;
}

json_t *sources_list(int tree)
{
    json_t *paths = json_pack("[s]", "etc/apt/sources.list");
    _auto_free_ char *place = view_resolve(tree, SOURCES_FOLDER, true);
    _auto_close_ int fd = place ? view_open_exactly(tree, place, O_RDONLY | O_DIRECTORY) : -1;
    _auto_(folder_close) DIR *folder = fd >= 0 ? folder_open(fd, ".") : NULL;

    for (struct dirent *entry;
         folder && json_array_size(paths) < SOURCES_FILES_MAX && (entry = folder_next(folder));)
        if (is_sources(entry))
            json_array_append_new(paths, json_sprintf(SOURCES_FOLDER "/%s", entry->d_name));
    return paths;
}

/* Copies the blanks before the next word, and takes that. */
static bool next_word(struct cursor *line, struct buffer *out, struct cursor *ret)
{
    size_t length = 0;

    while (line->size > 0 && isspace(line->data[0]))
        buffer_add_cursor(out, cursor_take(line, 1));
    while (length < line->size && !isspace(line->data[length]))
        length++;
    *ret = cursor_take(line, length);
    return length > 0;
}

static char *without_closing_slashes(struct cursor url)
{
    while (url.size > 0 && url.data[url.size - 1] == '/')
        url.size--;
    return xmemdup(url.data, url.size);
}

static const char *after_scheme(const char *url)
{
    return text_after(url, "http://") ?: text_after(url, "https://");
}

/* The first that fits holds. Old releases and snapshots are archives of their own. */
static const char *archive_at(const char *place)
{
    static const struct {
        const char *pattern, *archive;
    } known[] = {
        {"archive.debian.org/*", NULL},
        {"security.debian.org", "debian-security"},
        {"*.debian.org/debian-security", "debian-security"},
        {"*.debian.org/debian", "debian"},
        {"security.ubuntu.com/ubuntu", "ubuntu-security"},
        {"archive.ubuntu.com/ubuntu", "ubuntu"},
        {"*.archive.ubuntu.com/ubuntu", "ubuntu"},
        {"ports.ubuntu.com/ubuntu-ports", "ubuntu"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (fnmatch(known[i].pattern, place, FNM_PATHNAME) == 0)
            return known[i].archive;
    return NULL;
}

/* A string to free(), or NULL if the word is to stay. */
static char *mirror_for(struct cursor word, struct cursor mirrors)
{
    _auto_free_ char *url = without_closing_slashes(word);
    const char *place = after_scheme(url), *archive = place ? archive_at(place) : NULL;

    /* What cannot be remembered could not be put back. */
    if (word.size >= ORIGINAL_SIZE_MAX)
        return NULL;
    for (struct cursor line, name; archive && cursor_field(&mirrors, '\n', &line);) {
        if (!cursor_field(&line, ' ', &name) || !cursor_equals(name, archive))
            continue;

        _auto_free_ char *mirror = without_closing_slashes(line);
        return text_equal(after_scheme(mirror) ?: place, place) ? NULL : take_pointer(&mirror);
    }
    return NULL;
}

static void learn(json_t *originals, struct cursor mirror, struct cursor original)
{
    _auto_free_ char *key = without_closing_slashes(mirror);

    if (after_scheme(key) && json_object_size(originals) < ORIGINALS_MAX && original.size < ORIGINAL_SIZE_MAX)
        json_object_set_new_nocheck(originals, key,
                                    json_stringn_nocheck((const char *)original.data, original.size));
}

bool sources_redirect(struct cursor text, struct cursor mirrors, json_t *originals, struct buffer *out)
{
    bool differs = false;

    if (text.size > SOURCES_SIZE_MAX)
        return false;
    for (struct cursor line, word; line_next(&text, &line);) {
        _auto_buffer_ struct buffer changed = {0};

        for (bool is_comment = false; next_word(&line, &changed, &word);) {
            is_comment |= word.data[0] == '#';

            _auto_free_ char *mirror = is_comment ? NULL : mirror_for(word, mirrors);
            if (mirror) {
                buffer_printf(out, MARK_PREFIX "%s" STANDS_FOR "%.*s\n", mirror, (int)word.size, word.data);
                learn(originals, cursor_of_string(mirror), word);
                differs = true;
            }
            buffer_add_cursor(&changed, mirror ? cursor_of_string(mirror) : word);
        }
        buffer_add_cursor(out, buffer_cursor(&changed));
    }
    return differs;
}

bool sources_restore(struct cursor text, json_t *originals, struct buffer *out)
{
    bool differs = false;

    if (text.size > 2 * SOURCES_SIZE_MAX)
        return false;
    for (struct cursor line, word; line_next(&text, &line);) {
        struct cursor mark = cursor_trim(line);

        if (cursor_accept(&mark, MARK_PREFIX) && cursor_until(&mark, cursor_of_string(STANDS_FOR), &word)) {
            learn(originals, word, mark);
            differs = true;
            continue;
        }
        while (next_word(&line, out, &word)) {
            _auto_free_ char *url = without_closing_slashes(word);
            const char *original = json_string_value(json_object_get(originals, url));

            buffer_add_cursor(out, original ? cursor_of_string(original) : word);
            differs |= original != NULL;
        }
    }
    return differs;
}

bool sources_own_list(json_t *originals, const char *name)
{
    const char *mirror;
    json_t *original;

    json_object_foreach (originals, mirror, original) {
        _auto_buffer_ struct buffer start = {0};

        for (const char *c = after_scheme(mirror); *c; c++) {
            if (strchr("\\|{}[]<>\"^~_=!@#$%&*", *c))
                buffer_printf(&start, "%%%02x", (uint8_t)*c);
            else
                buffer_add_u8(&start, *c == '/' ? '_' : (uint8_t)*c);
        }
        buffer_add_text(&start, "_dists_");
        if (text_after(name, buffer_text(&start)))
            return true;
    }
    return false;
}
