#include "warden/uid_ranges.h"

#include "base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#define TABLE_FOLDER "/run/hutch"
#define TABLE_PATH TABLE_FOLDER "/uid-ranges-1"
#define TABLE_SIZE (65536 * sizeof(pid_t))
/* The first range is the host's own, so its entry holds where the search goes on. */
#define NEXT_TO_TRY 0

int uid_ranges_open(const struct config *config, struct uid_ranges *ret, struct error *err)
{
    int r = folder_make(TABLE_FOLDER, 0700);
    if (r < 0)
        return error_system(err, r, "make %s", TABLE_FOLDER);

    _auto_close_ int fd = open(TABLE_PATH, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "open %s", TABLE_PATH);
    if ((r = posix_fallocate(fd, 0, TABLE_SIZE)) != 0)
        return error_system(err, -r, "make room for %s", TABLE_PATH);

    pid_t *holders = mmap(NULL, TABLE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (holders == MAP_FAILED)
        return error_errno(err, "map %s", TABLE_PATH);
    *ret = (struct uid_ranges){holders, (unsigned)(config->first_uid / UID_RANGE_SIZE),
                               (unsigned)config->uid_ranges};
    return 0;
}

/* A pid that was reused only keeps a free range waiting. */
static bool is_free(pid_t holder)
{
    return holder <= 0 || (kill(holder, 0) < 0 && errno == ESRCH);
}

int uid_range_claim(const struct uid_ranges *ranges, uid_t *ret_first, struct error *err)
{
    pid_t self = getpid();

    for (unsigned tries = 0; tries < 2 * ranges->count; tries++) {
        unsigned next = __atomic_fetch_add((unsigned *)&ranges->holders[NEXT_TO_TRY], 1, __ATOMIC_RELAXED);
        unsigned index = ranges->first + next % ranges->count;
        pid_t holder = __atomic_load_n(&ranges->holders[index], __ATOMIC_ACQUIRE);

        if (is_free(holder) && __atomic_compare_exchange_n(&ranges->holders[index], &holder, self, false,
                                                           __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            *ret_first = index * UID_RANGE_SIZE;
            return 0;
        }
    }
    return error_set(err, -EUSERS,
                     "all %u uid ranges are in use: kill some sandboxes, or raise isolation.uid_ranges",
                     ranges->count);
}

void uid_range_pass(const struct uid_ranges *ranges, uid_t first, pid_t holder)
{
    __atomic_store_n(&ranges->holders[first / UID_RANGE_SIZE], holder, __ATOMIC_RELEASE);
}
