/*
 * A library that is loaded into CRIU. CRIU runs under a container's first uid, with root's capabilities: only
 * a user namespace's owner may read its limits where root lacks CAP_SYS_RESOURCE, and the kernel counts a
 * restored container's inotify instances against whoever made its namespace.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Under any other uid, CRIU would leave out the time namespace and the groups. */
uid_t geteuid(void)
{
    return 0;
}

/* libnftables exits if the two differ. */
uid_t getuid(void)
{
    return 0;
}

static void become_root(void)
{
    syscall(SYS_setresuid, 0, 0, 0);
}

/* Its helpers write sysctls, which takes uid 0. It forks them, whereas it clones the container's processes.
 */
__attribute__((constructor)) static void make_helpers_root(void)
{
    unsetenv("LD_PRELOAD");
    pthread_atfork(NULL, NULL, become_root);
}
