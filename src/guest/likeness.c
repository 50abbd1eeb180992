#include "guest/likeness.h"

#include "guest/agent.h"

#include <fcntl.h>
#include <limits.h>

#define LAYER_BITS 8 /* An overlay puts the number of a layer into the top of an inode's. */

/* No program can set the change time. */
bool are_one_file(const struct stat *a, const struct stat *b)
{
    return (duties.invents_inode_numbers || a->st_ino << LAYER_BITS == b->st_ino << LAYER_BITS) &&
           memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim) == 0 &&
           memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0;
}

bool have_same_bytes(const struct walk *before, const struct walk *after)
{
    _auto_close_ int a = openat(before->folder_fd, before->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    _auto_close_ int b = openat(after->folder_fd, after->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char of_a[32 * KIB], of_b[sizeof of_a];

    for (;;) {
        ssize_t n = read(a, of_a, sizeof of_a);

        if (n < 0 || read(b, of_b, sizeof of_b) != n || memcmp(of_a, of_b, (size_t)n) != 0)
            return false;
        if (n == 0)
            return true;
    }
}

bool have_same_target(const struct walk *before, const struct walk *after)
{
    char a[PATH_MAX], b[PATH_MAX];
    ssize_t n = readlinkat(before->folder_fd, before->name, a, sizeof a);

    return n >= 0 && readlinkat(after->folder_fd, after->name, b, sizeof b) == n &&
           memcmp(a, b, (size_t)n) == 0;
}
