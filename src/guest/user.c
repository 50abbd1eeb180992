#include "guest/user.h"

#include "base/text.h"
#include "wire/guest.h"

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

int user_find(const char *name, struct user *ret, struct error *err)
{
    static const struct passwd root = {.pw_name = "root", .pw_dir = "/root", .pw_shell = "/bin/sh"};

    if (!accounts_are_readable)
        return read_numbers(name, ret, err);

    const struct passwd *entry = getpwnam(name);
    /* So that a broken /etc/passwd can be mended. */
    if (!entry && text_equal(name, "root"))
        entry = &root;
    if (!entry)
        return error_set(err, -EUNKNOWNUSER, "invalid username: '%s' is not in the sandbox's /etc/passwd",
                         name);

    ret->uid = entry->pw_uid;
    ret->gid = entry->pw_gid;
    if (!text_copy(ret->name, sizeof ret->name, name) ||
        !text_copy(ret->home, sizeof ret->home, entry->pw_dir) ||
        !text_copy(ret->shell, sizeof ret->shell, entry->pw_shell))
        return error_set(err, -ENAMETOOLONG, "the name, home or shell of the user '%s' is too long", name);
    return 0;
}

static void add_components(struct buffer *out, struct cursor path)
{
    for (struct cursor name; cursor_field(&path, '/', &name);) {
        if (cursor_equals(name, "..")) {
            const char *slash = strrchr(buffer_text(out), '/');

            buffer_truncate(out, slash ? (size_t)(slash - buffer_text(out)) : 0);
        } else if (name.size > 0 && !cursor_equals(name, ".")) {
            buffer_add_u8(out, '/');
            buffer_add_cursor(out, name);
        }
    }
}

void user_resolve_path(const struct user *user, const char *path, struct buffer *out)
{
    if (path[0] != '/')
        add_components(out, cursor_of_string(user->home));
    if (text_equal(path, "~") || text_after(path, "~/"))
        path++;
    add_components(out, cursor_of_string(path));
    if (out->size == 0)
        buffer_add_u8(out, '/');
}
