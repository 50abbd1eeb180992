#include "guest/user.h"

#include "base/memory.h"
#include "base/text.h"
#include "tree/entry.h"
#include "tree/path.h"
#include "wire/guest.h"

#include <grp.h>
#include <pwd.h>

bool accounts_are_readable = true;

static int read_numbers(const char *name, struct user *ret, struct error *err)
{
    struct cursor gid_text = cursor_of_string(text_after(name, NUMERIC_USER) ?: ""), uid_text;
    uint64_t uid, gid;

    if (!cursor_field(&gid_text, ':', &uid_text) || !text_to_u64(uid_text, &uid) ||
        !text_to_u64(gid_text, &gid))
        return error_set(err, -EUNKNOWNUSER, "invalid username: '%s' is not a pair of numbers", name);
    *ret = (struct user){.uid = (uid_t)uid, .gid = (gid_t)gid, .name = "its owner", .home = "/"};
    return 0;
}

bool user_read_id(const char *text, uint32_t *ret)
{
    uint64_t number;

    if (!text_to_u64(cursor_of_string(text), &number) || number > TREE_ID_MAX)
        return false;
    *ret = (uint32_t)number;
    return true;
}

static int find_account(const char *name, struct user *ret, struct error *err)
{
    static const struct passwd root = {.pw_name = "root", .pw_dir = "/root", .pw_shell = "/bin/sh"};
    struct passwd nameless = {.pw_name = (char *)name, .pw_dir = "/", .pw_shell = "/bin/sh"};
    const struct passwd *entry =
        user_read_id(name, &nameless.pw_uid) ? getpwuid(nameless.pw_uid) ?: &nameless : getpwnam(name);

    /* So that a broken /etc/passwd can be mended. */
    if (!entry && text_equal(name, "root"))
        entry = &root;
    if (!entry)
        return error_set(err, -EUNKNOWNUSER, "invalid username: '%s' is not in the sandbox's /etc/passwd",
                         name);

    *ret = (struct user){.uid = entry->pw_uid, .gid = entry->pw_gid, .joins_groups = entry != &nameless};
    if (!text_copy(ret->name, sizeof ret->name, entry->pw_name) ||
        !text_copy(ret->home, sizeof ret->home, entry->pw_dir) ||
        !text_copy(ret->shell, sizeof ret->shell, entry->pw_shell))
        return error_set(err, -ENAMETOOLONG, "the name, home or shell of the user '%s' is too long", name);
    return 0;
}

int group_find(const char *name, gid_t *ret, struct error *err)
{
    if (user_read_id(name, ret))
        return 0;

    const struct group *entry = getgrnam(name);
    if (!entry && !text_equal(name, "root"))
        return error_set(err, -EUNKNOWNUSER, "invalid group: '%s' is not in the sandbox's /etc/group", name);
    *ret = entry ? entry->gr_gid : 0;
    return 0;
}

int user_find(const char *name, struct user *ret, struct error *err)
{
    if (!accounts_are_readable)
        return read_numbers(name, ret, err);

    const char *colon = strchrnul(name, ':');
    _auto_free_ char *account = xmemdup(name, (size_t)(colon - name));
    int r = find_account(colon == name && *colon ? "root" : account, ret, err);
    if (r < 0 || !*colon || !colon[1])
        return r;
    ret->joins_groups = false;
    return group_find(colon + 1, &ret->gid, err);
}

void user_resolve_path(const struct user *user, const char *path, struct buffer *out)
{
    if (path[0] != '/')
        path_add(out, user->home);
    if (text_equal(path, "~") || text_after(path, "~/"))
        path++;
    path_add(out, path);
    if (out->size == 0)
        buffer_add_u8(out, '/');
}
