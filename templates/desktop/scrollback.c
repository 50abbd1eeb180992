/*
 * VTE keeps its scrollback in deleted files, and gVisor can save those only if they are in memory.
 * GLib reads TMPDIR once, so the shells in the terminal need not inherit the change.
 */
#include <stdlib.h>

const char *g_get_tmp_dir(void);

__attribute__((constructor)) static void keep_scrollback_in_memory(void)
{
    if (getenv("TMPDIR") || setenv("TMPDIR", "/dev/shm", 0) < 0)
        return;
    g_get_tmp_dir();
    unsetenv("TMPDIR");
}
