#include "cli/client/path.h"

#include "base/memory.h"
#include "base/text.h"

#include <libgen.h>

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);

    if (text_equal(name, "."))
        return xstrdup(folder);
    return xasprintf("%s%s%s", folder, length > 0 && folder[length - 1] == '/' ? "" : "/", name);
}

char *path_name(const char *path)
{
    _auto_free_ char *copy = xstrdup(path);
    const char *name = basename(copy);

    return xstrdup(path_is_plain_name(name) ? name : ".");
}

char *path_parent(const char *path)
{
    _auto_free_ char *copy = xstrdup(path);

    return xstrdup(dirname(copy));
}

bool path_means_folder(const char *path)
{
    const char *slash = strrchr(path, '/');

    return !path_is_plain_name(slash ? slash + 1 : path);
}

bool path_is_plain_name(const char *name)
{
    return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}
