#include "cli/workspace/gitignore.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/workspace/git_index.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#define FILE_SIZE_MAX GIB

struct rule {
    struct buffer parts; /* what lies between its slashes, as strings */
    bool keeps, needs_folder;
};

struct gitignore {
    struct gitignore *parent;
    size_t path_size; /* of its folder, with the slash */
    struct rule *rules;
    size_t count;
    bool is_repository; /* rules from above end here */
    json_t *tracked;    /* of a repository */
    bool is_ignored;    /* it was entered only for what is tracked */
    bool is_within_git;
};

static bool is_any_folders(const char *part)
{
    return strlen(part) >= 2 && !part[strspn(part, "*")];
}

/* Both hold strings. Only the last ** ever needs to take one more name, so no way is tried twice. */
static bool parts_match(struct cursor parts, struct cursor names)
{
    struct cursor retry_parts = {0}, retry_names = {0};
    const char *part, *name;

    while (names.size > 0) {
        bool has_part = cursor_string(&parts, &part);

        if (has_part && is_any_folders(part)) {
            if (parts.size == 0)
                return true;
            retry_parts = parts;
            retry_names = names;
        } else if (!has_part || !cursor_string(&names, &name) || fnmatch(part, name, 0) != 0) {
            if (!cursor_string(&retry_names, &name))
                return false;
            parts = retry_parts;
            names = retry_names;
        }
    }
    return parts.size == 0;
}

static struct cursor without_closing_spaces(struct cursor line)
{
    size_t size = 0;

    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ') {
            i += line.data[i] == '\\' && i + 1 < line.size;
            size = i + 1;
        }
    return cursor_take(&line, size);
}

static bool drop_last(struct cursor *text, uint8_t byte)
{
    bool is_there = text->size > 0 && text->data[text->size - 1] == byte;

    text->size -= is_there;
    return is_there;
}

static bool ends_in_escape(struct cursor part)
{
    bool is_odd = false;

    while (drop_last(&part, '\\'))
        is_odd = !is_odd;
    return is_odd;
}

/* fnmatch() would take such a bracket for itself, where git gives the pattern up. */
static bool has_open_bracket(struct cursor pattern)
{
    struct cursor inside;

    for (uint8_t c; cursor_u8(&pattern, &c);)
        if (c == '\\')
            cursor_skip(&pattern, 1);
        else if (c == '[' && !cursor_until(&pattern, cursor_of_string("]"), &inside))
            return true;
    return false;
}

static void add_rule(struct gitignore *level, struct cursor line)
{
    struct rule rule = {0};

    drop_last(&line, '\r');
    line = without_closing_spaces(line);
    rule.keeps = cursor_accept(&line, "!");
    rule.needs_folder = drop_last(&line, '/');
    if (line.size == 0 || line.data[line.size - 1] == '/' || has_open_bracket(line))
        return;
    if (!memchr(line.data, '/', line.size))
        buffer_add_string(&rule.parts, "**");
    cursor_accept(&line, "/");
    for (struct cursor part; cursor_field(&line, '/', &part);) {
        if (line.size > 0 && ends_in_escape(part)) /* That of the slash, which needs none. */
            part.size--;
        buffer_add_cursor(&rule.parts, part);
        buffer_add_u8(&rule.parts, 0);
    }
    level->rules = xrealloc(level->rules, (level->count + 1) * sizeof rule);
    level->rules[level->count++] = rule;
}

/* As in git, what is no plain file or cannot be read counts as empty. */
static struct cursor read_plain(const char *folder, const char *name, struct buffer *room)
{
    _auto_free_ char *path = xasprintf("%s/%s", folder, name);
    _auto_close_ int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;

    buffer_truncate(room, 0);
    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || fd_read_all(fd, FILE_SIZE_MAX, room) < 0)
        buffer_truncate(room, 0);
    return buffer_cursor(room);
}

static void add_rules(struct gitignore *level, const char *folder, const char *name)
{
    _auto_buffer_ struct buffer room = {0};
    struct cursor text = read_plain(folder, name, &room);

    cursor_accept(&text, "\xEF\xBB\xBF");
    for (struct cursor line; cursor_field(&text, '\n', &line);)
        if (!cursor_accept(&line, "#"))
            add_rule(level, line);
}

static bool has_git(const char *folder)
{
    _auto_free_ char *path = xasprintf("%s/.git", folder);

    return access(path, F_OK) == 0;
}

/* In a submodule or a further work tree, .git is a file that names the real one. */
static char *find_git_folder(const char *folder)
{
    _auto_buffer_ struct buffer room = {0};
    struct cursor named = cursor_trim(read_plain(folder, ".git", &room));

    if (!cursor_accept(&named, "gitdir: "))
        named = cursor_of_string(".git");
    return xasprintf("%s/%.*s", cursor_accept(&named, "/") ? "" : folder, (int)named.size, named.data);
}

/* A further work tree has an index of its own, and shares the rest. */
static char *find_common_folder(const char *git)
{
    _auto_buffer_ struct buffer room = {0};
    struct cursor named = cursor_trim(read_plain(git, "commondir", &room));

    return xasprintf("%s/%.*s", cursor_accept(&named, "/") ? "" : git, (int)named.size, named.data);
}

static bool is_ignored(const struct gitignore *level, const char *path, bool is_folder)
{
    size_t size = strlen(path) + 1;
    _auto_free_ char *names = xstrdup(path);

    if (level->is_ignored)
        return true;
    for (char *slash = names; (slash = strchr(slash, '/'));)
        *slash++ = '\0';
    for (; level; level = level->is_repository ? NULL : level->parent) {
        struct cursor below = cursor_of(names + level->path_size, size - level->path_size);

        for (size_t i = level->count; i-- > 0;)
            if ((is_folder || !level->rules[i].needs_folder) &&
                parts_match(buffer_cursor(&level->rules[i].parts), below))
                return !level->rules[i].keeps;
    }
    return false;
}

static bool is_tracked(const struct gitignore *level, const char *path)
{
    while (level && !level->is_repository)
        level = level->parent;
    return level && json_object_get(level->tracked, path + level->path_size);
}

static bool belongs_to_git(const struct gitignore *level, const char *path)
{
    return level->is_within_git || text_equal(path + level->path_size, ".git");
}

bool gitignore_leaves_out(const struct gitignore *rules, const char *path, bool is_folder)
{
    return !belongs_to_git(rules, path) && !is_tracked(rules, path) && is_ignored(rules, path, is_folder);
}

void gitignore_enter(struct gitignore **rules, const char *folder)
{
    struct gitignore *parent = *rules, *level = xcalloc(1, sizeof *level);

    *rules = level;
    level->parent = parent;
    level->path_size = text_equal(folder, "/") ? 1 : strlen(folder) + 1;
    if ((level->is_within_git = parent && belongs_to_git(parent, folder)))
        return;
    if ((level->is_repository = has_git(folder))) {
        _auto_free_ char *git = find_git_folder(folder), *common = find_common_folder(git);
        _auto_buffer_ struct buffer room = {0};

        level->tracked = git_index_paths(read_plain(git, "index", &room));
        add_rules(level, common, "info/exclude");
    } else {
        level->is_ignored = parent && is_ignored(parent, folder, true);
    }
    add_rules(level, folder, ".gitignore");
}

void gitignore_leave(struct gitignore **rules)
{
    struct gitignore *level = *rules;

    *rules = level->parent;
    for (size_t i = 0; i < level->count; i++)
        buffer_free(&level->rules[i].parts);
    free(level->rules);
    json_decref(level->tracked);
    free(level);
}

void gitignore_free(struct gitignore **rules)
{
    while (*rules)
        gitignore_leave(rules);
}

struct gitignore *gitignore_begin(const char *folder)
{
    struct gitignore *rules = NULL;

    for (const char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        _auto_free_ char *above = xmemdup(folder, (size_t)(slash - folder));

        if (rules || has_git(above))
            gitignore_enter(&rules, above);
    }
    /* A folder that was asked for by name is wanted, even where all of it is ignored. */
    if (rules && is_ignored(rules, folder, true))
        gitignore_free(&rules);
    gitignore_enter(&rules, folder);
    return rules;
}
