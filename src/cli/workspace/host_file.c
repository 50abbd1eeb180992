#include "cli/workspace/host_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define OPEN_FOLDER (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define READ_SIZE (256 * KIB)

static struct fingerprint fingerprint_with(mode_t mode, const char *hex)
{
    struct fingerprint made;

    snprintf(made.text, sizeof made.text, "%o %s", git_mode_of(mode),
             S_ISREG(mode) || S_ISLNK(mode) ? hex : "");
    return made;
}

struct fingerprint fingerprint_of(const struct version *version)
{
    char hex[SHA256_HEX_SIZE];

    return fingerprint_with(version->mode, sha256_hex(version->bytes, hex));
}

int host_give_away(int dir_fd, const char *name, const struct stat *like)
{
    if (geteuid() != 0 ||
        fchownat(dir_fd, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
        return 0;
    return errno == EPERM || errno == EINVAL ? 0 : -errno; /* Not every filesystem has owners. */
}

static int open_parent(int root_fd, const char *path, bool makes_missing, struct host_file *seen)
{
    _auto_close_ int fd = openat(root_fd, ".", OPEN_FOLDER);
    struct cursor rest = cursor_of_string(path), part;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    while (cursor_until(&rest, cursor_of_string("/"), &part)) {
        _auto_free_ char *name = xmemdup(part.data, part.size);
        _auto_close_ int parent_fd = take_fd(&fd);

        if (makes_missing && mkdirat(parent_fd, name, 0777) == 0 && host_give_away(parent_fd, name, &st) < 0)
            return -errno;
        if ((fd = openat(parent_fd, name, OPEN_FOLDER)) < 0 && errno == ENOTDIR)
            seen->obstacle_size = strlen(path) - rest.size - 1;
        if (fd < 0 || fstat(fd, &st) < 0)
            return -errno;
        /* A change of what it holds sets both times. A rename sets only one. */
        if (nanoseconds_of(st.st_ctim) != nanoseconds_of(st.st_mtim))
            seen->moved_ns = MAX_OF(seen->moved_ns, nanoseconds_of(st.st_ctim));
    }
    return take_fd(&fd);
}

int host_open_parent(int root_fd, const char *path, bool makes_missing)
{
    return open_parent(root_fd, path, makes_missing, &(struct host_file){0});
}

static int hash_file(int dir_fd, const char *name, char ret[SHA256_HEX_SIZE])
{
    _auto_close_ int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    _auto_free_ uint8_t *piece = xmalloc(READ_SIZE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    ssize_t n;
    if (!context || !EVP_DigestInit(context, EVP_sha256()))
        abort();
    while ((n = read(fd, piece, READ_SIZE)) > 0)
        EVP_DigestUpdate(context, piece, (size_t)n);

    int r = n < 0 ? -errno : 0;
    EVP_DigestFinal(context, piece, NULL);
    EVP_MD_CTX_free(context);
    hex_format(cursor_of(piece, SHA256_DIGEST_LENGTH), ret);
    return r;
}

static int hash_link(int dir_fd, const char *name, char ret[SHA256_HEX_SIZE])
{
    char text[PATH_MAX];
    ssize_t size = readlinkat(dir_fd, name, text, sizeof text);

    if (size < 0)
        return -errno;
    sha256_hex(cursor_of(text, (size_t)size), ret);
    return 0;
}

int host_file_look(int root_fd, const char *path, struct host_file *ret, struct error *err)
{
    const char *name = last_name_of(path);
    char hex[SHA256_HEX_SIZE] = "";

    *ret = (struct host_file){0};

    _auto_close_ int fd = open_parent(root_fd, path, false, ret);
    int r = fd < 0                                                 ? fd
            : fstatat(fd, name, &ret->st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno
            : S_ISREG(ret->st.st_mode)                             ? hash_file(fd, name, hex)
            : S_ISLNK(ret->st.st_mode)                             ? hash_link(fd, name, hex)
                                                                   : 0;
    if (r < 0 && r != -ENOENT && r != -ENOTDIR)
        return error_system(err, r, "read %.300s", path);
    ret->fingerprint = fingerprint_with(ret->st.st_mode, hex);
    return 0;
}

bool host_file_is_newer(const struct host_file *file, int64_t since_ns)
{
    return nanoseconds_of(file->st.st_ctim) >= since_ns || file->moved_ns >= since_ns;
}
