#include "cli/template/tar.h"

#include <inttypes.h>
#include <stdio.h>

#define BLOCK_SIZE 512
#define PIECE_SIZE (256 * KIB)
#define NUMBER_MAX 077777777777LL

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, target[100];
    char magic[6], version[2], unused[247];
};

_Static_assert(sizeof(struct header) == BLOCK_SIZE, "a header is one block");

static void add_zeros(struct buffer *out, size_t size)
{
    memset(buffer_reserve(out, size), 0, size);
    buffer_commit(out, size);
}

static void pad(struct buffer *out, uint64_t content_size)
{
    add_zeros(out, (BLOCK_SIZE - content_size % BLOCK_SIZE) % BLOCK_SIZE);
}

static int flush(struct tar *tar, size_t least, struct error *err)
{
    if (tar->pending.size < least)
        return 0;

    int r = tar->sink->write(tar->sink, buffer_cursor(&tar->pending), err);
    buffer_truncate(&tar->pending, 0);
    return r;
}

static void put_octal(char *field, size_t size, uint64_t value)
{
    field[--size] = '\0';
    for (; size > 0; value /= 8)
        field[--size] = (char)('0' + value % 8);
}

static void add_header(struct buffer *out, struct header *header)
{
    unsigned sum = 0;

    put_octal(header->uid, sizeof header->uid, 0);
    put_octal(header->gid, sizeof header->gid, 0);
    memcpy(header->magic, "ustar", sizeof header->magic);
    memset(header->version, '0', sizeof header->version);
    memset(header->checksum, ' ', sizeof header->checksum);
    for (size_t i = 0; i < sizeof *header; i++)
        sum += ((const uint8_t *)header)[i];
    put_octal(header->checksum, sizeof header->checksum - 1, sum);
    buffer_add(out, header, sizeof *header);
}

/* A record starts with its own length, the digits of which count too. */
static void add_record(struct buffer *records, const char *key, const char *value)
{
    size_t rest = strlen(key) + strlen(value) + strlen(" =\n"), size = rest;

    while (size != rest + (size_t)snprintf(NULL, 0, "%zu", size))
        size++;
    buffer_printf(records, "%zu %s=%s\n", size, key, value);
}

static void put_text(char *field, size_t size, const char *text, const char *key, struct buffer *records)
{
    memcpy(field, text, strnlen(text, size));
    if (strlen(text) > size)
        add_record(records, key, text);
}

static void put_number(char *field, size_t size, int64_t value, const char *key, struct buffer *records)
{
    bool fits = value >= 0 && value <= NUMBER_MAX;
    char text[24];

    put_octal(field, size, fits ? (uint64_t)value : 0);
    snprintf(text, sizeof text, "%" PRId64, value);
    if (!fits)
        add_record(records, key, text);
}

static void add_extension(struct buffer *out, struct buffer *records)
{
    struct header header = {.name = "PaxHeader", .type = 'x'};
    size_t ascii = 0;

    /* Names are bytes, which a reader must not try to convert to its locale. */
    while (ascii < records->size && records->data[ascii] < 0x80)
        ascii++;
    if (ascii < records->size)
        add_record(records, "hdrcharset", "BINARY");

    put_octal(header.mode, sizeof header.mode, 0644);
    put_octal(header.size, sizeof header.size, records->size);
    put_octal(header.mtime, sizeof header.mtime, 0);
    add_header(out, &header);
    buffer_add_cursor(out, buffer_cursor(records));
    pad(out, records->size);
}

int tar_add_entry(struct tar *tar, const char *path, const struct stat *st, const char *target,
                  struct error *err)
{
    _auto_buffer_ struct buffer records = {0};
    mode_t mode = st->st_mode;
    struct header header = {.type = S_ISDIR(mode) ? '5' : S_ISLNK(mode) ? '2' : S_ISFIFO(mode) ? '6' : '0'};

    put_text(header.name, sizeof header.name, path, "path", &records);
    put_text(header.target, sizeof header.target, target, "linkpath", &records);
    put_octal(header.mode, sizeof header.mode, mode & 07777);
    put_number(header.size, sizeof header.size, S_ISREG(mode) ? st->st_size : 0, "size", &records);
    put_number(header.mtime, sizeof header.mtime, st->st_mtime, "mtime", &records);
    if (records.size > 0)
        add_extension(&tar->pending, &records);
    add_header(&tar->pending, &header);
    return flush(tar, PIECE_SIZE, err);
}

int tar_add_content(struct tar *tar, int fd, uint64_t size, const char *shown, struct error *err)
{
    for (uint64_t left = size; left > 0;) {
        size_t wanted = MIN_OF(left, PIECE_SIZE);
        ssize_t n = read(fd, buffer_reserve(&tar->pending, wanted), wanted);

        if (n < 0)
            return error_errno(err, "read %s", shown);
        if (n == 0)
            return error_set(err, -EAGAIN,
                             "%s changed while it was read: build again when nothing writes to it", shown);
        buffer_commit(&tar->pending, (size_t)n);
        left -= (uint64_t)n;

        int r = flush(tar, PIECE_SIZE, err);
        if (r < 0)
            return r;
    }
    pad(&tar->pending, size);
    return 0;
}

int tar_finish(struct tar *tar, struct error *err)
{
    add_zeros(&tar->pending, 2 * BLOCK_SIZE);
    return flush(tar, 0, err);
}

void tar_free(struct tar *tar)
{
    buffer_free(&tar->pending);
}
