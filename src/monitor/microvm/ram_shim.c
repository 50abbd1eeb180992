/*
 * A library that is loaded into QEMU, and lays a file's contents over the guest's RAM. QEMU's own file
 * backend would want to write to the file that all clones share, and would punch it where the guest frees
 * memory.
 */
#include "wire/monitor.h"

#include <sys/mman.h>
#include <sys/syscall.h>

/* A small hole is mapped with its neighbours, so that there are never too many mappings. */
#define MAPPINGS_MAX 16384

static void *real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

/* Holes stay anonymous, or each first touch would also fill the page cache with zeros. */
static bool lay_file_over(char *ram, off_t size)
{
    for (off_t start = lseek(RUNNER_FD_RAM, 0, SEEK_DATA), next, end; start >= 0; start = next) {
        next = start;
        do {
            end = lseek(RUNNER_FD_RAM, next, SEEK_HOLE);
            next = lseek(RUNNER_FD_RAM, end, SEEK_DATA);
        } while (next >= 0 && next - end < size / MAPPINGS_MAX);
        if (end < 0 || real_mmap(ram + start, (size_t)(end - start), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, RUNNER_FD_RAM, start) == MAP_FAILED)
            return false;
    }
    return errno == ENXIO;
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    static bool is_done;
    void *mapped = real_mmap(address, size, protection, flags, fd, offset);

    if (is_done || mapped == MAP_FAILED || fd >= 0 || !(flags & MAP_FIXED) || !(protection & PROT_WRITE) ||
        lseek(RUNNER_FD_RAM, 0, SEEK_END) != (off_t)size)
        return mapped;
    is_done = true;
    if (!lay_file_over(mapped, (off_t)size) || write(RUNNER_FD_RAM_ADDRESS, &mapped, sizeof mapped) < 0)
        return MAP_FAILED;
    close(RUNNER_FD_RAM_ADDRESS);
    return mapped;
}
