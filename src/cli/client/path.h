/* Paths as text, on either side of a copy. Results are strings to free(). */
#pragma once

#include <stdbool.h>

char *path_join(const char *folder, const char *name);
/* The last part, without closing slashes; "." if that is no name, as in "/" and "a/..". */
char *path_name(const char *path);
/* What comes before the last part; "." if nothing does. */
char *path_parent(const char *path);

/* Whether it ends in "/", "." or "..", and so can only mean a folder, even through a symlink. */
bool path_means_folder(const char *path);
/* Whether it names something directly inside a folder. */
bool path_is_plain_name(const char *name);
