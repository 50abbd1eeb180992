#include "authority.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>

#define IDENTITY_FILE "ca-with-key.pem"

int authority_make(const char *folder, struct error *err)
{
    _auto_(identity_free) struct identity root = {0};
    _auto_buffer_ struct buffer certificate = {0}, with_key = {0};

    if (identity_make_root("benchmark CA", &root, err) < 0 ||
        identity_write(&root, false, &certificate, err) < 0 ||
        identity_write(&root, true, &with_key, err) < 0)
        return err->code;

    _auto_close_ int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return error_errno(err, "open the folder %s", folder);

    int r = file_replace(folder_fd, IDENTITY_FILE, buffer_cursor(&with_key), 0600);
    if (r == 0)
        r = file_replace(folder_fd, AUTHORITY_CERTIFICATE_FILE, buffer_cursor(&certificate), 0644);
    return r < 0 ? error_system(err, r, "write a CA in %s", folder) : 0;
}

int authority_read(const char *folder, struct identity *ret, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" IDENTITY_FILE, folder);
    _auto_buffer_ struct buffer pem = {0};

    int r = file_read(AT_FDCWD, path, MIB, &pem);
    if (r < 0)
        return error_system(err, r, "read %s, which --make-ca writes", path);
    return identity_read(buffer_cursor(&pem), ret, err);
}
