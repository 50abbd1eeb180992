/* Users, and what E2B's SDKs take for granted, in an image that may have no useradd. */
#include "guest/chores/chores.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/user.h"
#include "tree/walk.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

#define FIRST_ID 1000
#define NAME_SIZE_MAX 32
#define NAME_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define SKELETON "/etc/skel"
#define SUDO_RULES "/etc/sudoers.d"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static int check_name(const char *name, struct error *err)
{
    size_t size = strspn(name, NAME_START "0123456789.-");

    if (!name[size] && size <= NAME_SIZE_MAX && strspn(name, NAME_START) > 0)
        return 0;
    return error_set(
        err, -EINVAL,
        "cannot add the account '%.100s': use up to %d letters, digits, '_', '.' and '-', starting "
        "with a letter, or a number up to %d",
        name, NAME_SIZE_MAX, TREE_ID_MAX);
}

/* A file that is missing starts with `root_line`. Without one, it stays missing. */
static int append_line(const char *path, const char *root_line, const char *line, struct error *err)
{
    if (!root_line && !exists(path))
        return 0;

    _auto_close_ int fd = folder_make("/etc", 0755) < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0))
        return error_errno(err, "add to %s", path);

    _auto_free_ char *text = xasprintf("%s%s\n",
                                       size == 0 && root_line ? root_line
                                       : last == '\n'         ? ""
                                                              : "\n",
                                       line);
    int r = fd_write_all(fd, text, strlen(text));
    return r < 0 ? error_system(err, r, "add to %s", path) : 0;
}

static int find_or_add_group(const char *name, gid_t wanted, gid_t *ret, struct error *err)
{
    if (group_find(name, ret, err) == 0)
        return 0;
    for (*ret = getgrgid(wanted) ? FIRST_ID : wanted; getgrgid(*ret);)
        ++*ret;

    _auto_free_ char *line = xasprintf("%s:x:%u:", name, *ret), *secret = xasprintf("%s:!::", name);
    return check_name(name, err)
               ?: append_line("/etc/group", "root:x:0:\n", line, err) ?: append_line("/etc/gshadow", NULL, secret, err);
}

static const char *find_shell(void)
{
    static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};

    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        if (access(shells[i], X_OK) == 0)
            return shells[i];
    return "/bin/sh";
}

/* One that is there already keeps its files. */
static int make_home(const char *home, const char *name, uid_t uid, gid_t gid, struct error *err)
{
    bool is_new = !exists(home);

    if (folder_make(home, 0755) < 0 || chown(home, uid, gid) < 0)
        return error_errno(err, "make the home folder %s", home);
    return is_new && exists(SKELETON "/.") ? copy_folder(SKELETON, home, name, err) : 0;
}

static int add_account(const char *name, struct error *err)
{
    uid_t uid = FIRST_ID;
    gid_t gid;

    while (getpwuid(uid))
        uid++;
    if (check_name(name, err) < 0 || find_or_add_group(name, uid, &gid, err) < 0)
        return err->code;

    _auto_free_ char *home = xasprintf("/home/%s", name), *secret = xasprintf("%s:*:::::::", name);
    _auto_free_ char *line = xasprintf("%s:%s:%u:%u::%s:%s", name, exists("/etc/shadow") ? "x" : "*", uid,
                                       gid, home, find_shell());
    return append_line("/etc/passwd", "root:*:0:0:root:/root:/bin/sh\n", line, err)
               ?: append_line("/etc/shadow", NULL, secret, err) ?: make_home(home, name, uid, gid, err);
}

static int allow_sudo(const struct user *user, struct error *err)
{
    /* Quoted, since sudo takes a word in capitals for an alias. */
    _auto_free_ char *rule = xasprintf("\"%s\" ALL=(ALL:ALL) NOPASSWD: ALL\n", user->name),
                     *path = xasprintf(SUDO_RULES "/hutch-%u", user->uid);
    int r = folder_make(SUDO_RULES, 0755) ?: file_create(AT_FDCWD, path, cursor_of_string(rule), 0440);

    return r < 0 && r != -EEXIST ? error_system(err, r, "write %s", path) : 0;
}

int chore_add_user(char **arguments, struct error *err)
{
    char *name = arguments[0], *group = strchrnul(name, ':');
    struct user user;
    gid_t gid;

    if (arguments[1] && !text_equal(arguments[1], "sudo"))
        return error_set(err, -EINVAL, "usage: add-user NAME [sudo]");
    if (*group)
        *group++ = '\0';
    if (user_find(name, &user, err) < 0 && (add_account(name, err) < 0 || user_find(name, &user, err) < 0))
        return err->code;
    if (*group && find_or_add_group(group, FIRST_ID, &gid, err) < 0)
        return err->code;
    /* sudo serves nobody who lacks an account. */
    return arguments[1] && user.uid != 0 && user.joins_groups ? allow_sudo(&user, err) : 0;
}

/* With an owner, gives it everything. Without, opens folders to all. Any change costs a copy in the layer. */
static int adjust(int dir_fd, const char *name, const struct stat *st, const struct user *owner)
{
    int r = 0;

    if (owner && (st->st_uid != owner->uid || st->st_gid != owner->gid))
        r = fchownat(dir_fd, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW);
    if (!owner && S_ISDIR(st->st_mode) && (st->st_mode & MODE_BITS) != 0777)
        r = fchmodat(dir_fd, name, 0777, 0);
    return r < 0 ? -errno : 0;
}

static int adjust_folder(const char *folder, struct walk *walk, const struct user *owner)
{
    _auto_free_ char *itself = xasprintf("%s/.", folder);
    struct stat st;

    if (stat(itself, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;

    int r = adjust(AT_FDCWD, itself, &st, owner) ?: walk ? walk_start(walk, folder) : 0;
    for (int step; walk && r == 0 && (step = walk_next(walk)) != WALK_END;) {
        if (step < 0)
            return step;
        if (step != WALK_LEFT)
            r = adjust(walk->folder_fd, walk->name, &walk->st, owner)
                    ?: step == WALK_FOLDER ? walk_enter(walk)
                                           : 0;
    }
    return r;
}

static int adjust_all(const char *folder, const struct user *owner, struct error *err)
{
    _auto_(walk_free) struct walk walk = {0};
    int r = adjust_folder(folder, &walk, owner);

    return r < 0 ? error_system(err, r, "hand '%s' to the user",
                                walk.path.size ? buffer_text(&walk.path) : folder)
                 : 0;
}

int chore_welcome(char **arguments, struct error *err)
{
    struct user user;
    int r = folder_make("/code", 0777) ?: adjust_folder("/code", NULL, NULL);

    if (r < 0)
        return error_system(err, r, "make the folder /code");
    if ((r = adjust_all("/usr/local", NULL, err)) < 0)
        return r;
    return user_find("user", &user, err) == 0 ? adjust_all("/home/user", &user, err) : 0;
}
