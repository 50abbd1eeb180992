#include "monitor/microvm/ram.h"

#include "base/memory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#define PAGE 4096
#define PAGES_AT_ONCE 512
#define IS_PRESENT (1ULL << 63)
#define IS_SWAPPED (1ULL << 62)
#define IS_THE_FILES (1ULL << 61)

int ram_open(struct ram *ram, pid_t owner, struct error *err)
{
    _auto_free_ char *pagemap = xasprintf("/proc/%d/pagemap", owner),
                     *memory = xasprintf("/proc/%d/mem", owner);

    if ((ram->pagemap_fd = open(pagemap, O_RDONLY | O_CLOEXEC)) < 0 ||
        (ram->memory_fd = open(memory, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the microVM's memory");
    return 0;
}

static bool is_own(uint64_t entry)
{
    return entry & (IS_PRESENT | IS_SWAPPED) && !(entry & IS_THE_FILES);
}

static bool is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

static int write_fully(int fd, const uint8_t *bytes, size_t size, off_t offset)
{
    for (ssize_t n; size > 0; bytes += n, size -= (size_t)n, offset += n)
        if ((n = pwrite(fd, bytes, size, offset)) < 0)
            return -1;
    return 0;
}

static int save_pages(const struct ram *ram, int file_fd, uint8_t *bytes, uint64_t offset, size_t size)
{
    if (pread(ram->memory_fd, bytes, size, (off_t)(ram->address + offset)) != (ssize_t)size)
        return -1;
    for (size_t start = 0, end; start < size; start = end) {
        bool are_zeros = is_zero(bytes + start);
        off_t at = (off_t)(offset + start);

        for (end = start + PAGE; end < size && is_zero(bytes + end) == are_zeros;)
            end += PAGE;
        if (!are_zeros
                ? write_fully(file_fd, bytes + start, end - start, at) < 0
                : lseek(file_fd, at, SEEK_DATA) >= 0 && lseek(file_fd, 0, SEEK_CUR) < (off_t)(offset + end) &&
                      fallocate(file_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at,
                                (off_t)(end - start)) < 0)
            return -1;
    }
    return 0;
}

/* Within the pool, this copies nothing. */
static int share_blocks(const struct ram *ram, int file_fd)
{
    for (off_t from = 0, to = 0; (uint64_t)from < ram->size;)
        if (copy_file_range(ram->origin_fd, &from, file_fd, &to, ram->size - (uint64_t)from, 0) <= 0)
            return -1;
    return 0;
}

int ram_save(const struct ram *ram, int file_fd, struct error *err)
{
    _auto_free_ uint8_t *bytes = xmalloc((size_t)PAGES_AT_ONCE * PAGE);
    uint64_t entries[PAGES_AT_ONCE];

    if (ftruncate(file_fd, (off_t)ram->size) < 0 || (ram->origin_fd >= 0 && share_blocks(ram, file_fd) < 0))
        return error_errno(err, "make a file for the microVM's memory");
    for (uint64_t offset = 0; offset < ram->size; offset += (uint64_t)PAGES_AT_ONCE * PAGE) {
        if (pread(ram->pagemap_fd, entries, sizeof entries,
                  (off_t)((ram->address + offset) / PAGE * sizeof *entries)) != sizeof entries)
            return error_errno(err, "read the map of the microVM's memory");
        for (size_t start = 0, end; start < PAGES_AT_ONCE; start = end + 1) {
            for (end = start; end < PAGES_AT_ONCE && is_own(entries[end]);)
                end++;
            if (end > start &&
                save_pages(ram, file_fd, bytes, offset + start * PAGE, (end - start) * PAGE) < 0)
                return error_errno(err, "write the microVM's memory");
        }
    }
    return 0;
}
