/* A record is a word holding its kind and size, then its bytes, padded so that a word never wraps. */
#include "guest/output.h"

#include <sys/mman.h>
#include <sys/uio.h>

#define RING_SIZE (256 * KIB)
#define WORD sizeof(uint32_t)
#define RECORD_MAX (64 * KIB)

static uint64_t after_record(uint64_t position, size_t size)
{
    return position + WORD + (size + WORD - 1) / WORD * WORD;
}

static void locate(const struct output *output, uint64_t position, size_t size, struct iovec ret[2])
{
    size_t start = (position + WORD) % RING_SIZE;
    size_t first = MIN_OF(size, RING_SIZE - start);

    ret[0] = (struct iovec){output->ring + start, first};
    ret[1] = (struct iovec){output->ring, size - first};
}

void output_free(struct output *output)
{
    if (output->ring)
        munmap(output->ring, RING_SIZE);
    *output = (struct output){0};
}

bool output_has_room(const struct output *output, uint64_t position)
{
    return after_record(output->end, RECORD_MAX) - position <= RING_SIZE;
}

bool output_get(const struct output *output, uint64_t position, struct output_record *ret)
{
    struct iovec parts[2];
    uint32_t word;

    if (position < output->oldest || position >= output->end)
        return false;
    memcpy(&word, output->ring + position % RING_SIZE, WORD);
    locate(output, position, word >> 8, parts);
    ret->kind = word & 0xFF;
    ret->parts[0] = cursor_of(parts[0].iov_base, parts[0].iov_len);
    ret->parts[1] = cursor_of(parts[1].iov_base, parts[1].iov_len);
    ret->size = word >> 8;
    ret->next = after_record(position, word >> 8);
    return true;
}

ssize_t output_read(struct output *output, int fd, enum guest_data kind, size_t limit)
{
    struct output_record oldest;
    struct iovec parts[2];

    if (!output->ring) {
        void *ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (ring == MAP_FAILED)
            return -errno;
        output->ring = ring;
    }
    while (!output_has_room(output, output->oldest) && output_get(output, output->oldest, &oldest)) {
        output->oldest = oldest.next;
        output->size_dropped += oldest.size;
    }

    locate(output, output->end, MIN_OF(limit, RECORD_MAX), parts);
    ssize_t n = readv(fd, parts, 2);
    if (n <= 0)
        return n < 0 ? -errno : 0;

    uint32_t word = (uint32_t)n << 8 | kind;
    memcpy(output->ring + output->end % RING_SIZE, &word, WORD);
    output->end = after_record(output->end, (size_t)n);
    output->size += (size_t)n;
    return n;
}
