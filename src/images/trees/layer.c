/* One thread decompresses and hashes into a pipe, while the other writes files. */
#include "images/trees/layer.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/images.h"
#include "images/trees/digest.h"

#include <fcntl.h>
#include <pthread.h>

#define TAR_BLOCK_SIZE 512
#define PIPE_SIZE MIB
#define PROGRESS_STEP (4 * MIB)
#define PADDING_SIZE_MAX (64 * MIB)
#define DECOMPRESSING "decompress it"

struct decompression {
    int blob_fd, output_fd;
    const char *item;
    uint64_t blob_size;
    struct running_digest content;
    struct error err;
};

static int decompress(struct decompression *self, struct error *err)
{
    static const uint8_t zeros[TAR_BLOCK_SIZE];
    _auto_(tar_free) struct archive *archive = tar_new_reader(TAR_ANY_COMPRESSION);
    struct archive_entry *header;
    uint64_t told = 0;

    if (!archive || archive_read_support_format_raw(archive) != ARCHIVE_OK ||
        archive_read_open_fd(archive, self->blob_fd, TAR_READ_SIZE) != ARCHIVE_OK)
        return tar_error(archive, DECOMPRESSING, err);
    for (int status = archive_read_next_header(archive, &header); status != ARCHIVE_EOF;) {
        const void *data;
        la_int64_t offset;
        size_t size;

        if (status != ARCHIVE_OK)
            return tar_error(archive, DECOMPRESSING, err);
        if ((status = archive_read_data_block(archive, &data, &size, &offset)) != ARCHIVE_OK)
            continue;
        running_digest_add(&self->content, cursor_of(data, size));
        if (fd_write_all(self->output_fd, data, size) < 0)
            return 0; /* The reader has stopped, and knows why. */

        uint64_t done = (uint64_t)archive_filter_bytes(archive, -1);
        if (done >= told + PROGRESS_STEP && done < self->blob_size)
            tell_progress(self->item, told = done, self->blob_size);
    }
    /* Some tools leave the last file without its padding, which Docker does not mind. */
    fd_write_all(self->output_fd, zeros, -self->content.size % TAR_BLOCK_SIZE);
    return 0;
}

static void *run_decompression(void *argument)
{
    struct decompression *self = argument;

    decompress(self, &self->err);
    close_fd(&self->output_fd);
    return NULL;
}

/* Reads to the end, or gives -EFBIG. */
static int hash_rest(int fd, uint64_t most, struct running_digest *digest)
{
    uint8_t block[64 * KIB];

    while (digest->size <= most) {
        ssize_t n = read(fd, block, sizeof block);

        if (n <= 0)
            return n < 0 ? -errno : 0;
        running_digest_add(digest, cursor_of(block, (size_t)n));
    }
    return -EFBIG;
}

/* The diff_id covers what follows the archive's end too. */
static int skip_padding(int fd, struct error *err)
{
    _auto_(running_digest_free) struct running_digest unused = {0};
    int r = hash_rest(fd, PADDING_SIZE_MAX, &unused);

    return r < 0 ? error_system(err, r, "read what follows the end of the tar archive") : 0;
}

static int read_verified(struct decompression *self, const char *diff_id, struct entry_sink *sink,
                         struct tar_losses *losses, struct error *err)
{
    pthread_t thread;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_SIZE);
    self->output_fd = ends[1];

    int r = -pthread_create(&thread, NULL, run_decompression, self);
    if (r < 0) {
        close(ends[0]);
        close(ends[1]);
        return error_system(err, r, "start a thread");
    }
    r = tar_read(ends[0], TAR_PLAIN, sink, losses, err) ?: skip_padding(ends[0], err);
    close(ends[0]);
    pthread_join(thread, NULL);
    if (self->err.code < 0) {
        *err = self->err;
        return err->code;
    }
    if (r == 0 && !text_equal(running_digest_text(&self->content), diff_id))
        return error_set(err, -EBADMSG,
                         "its content has the digest %s, but the image gives %.80s as its diff_id",
                         self->content.text, diff_id);
    return r;
}

static bool is_damaged(int blob_fd, const char *digest)
{
    _auto_(running_digest_free) struct running_digest stored = {0};

    return lseek(blob_fd, 0, SEEK_SET) == 0 && hash_rest(blob_fd, UINT64_MAX, &stored) == 0 &&
           !text_equal(running_digest_text(&stored), digest);
}

int layer_read(const char *store, const json_t *layer, struct entry_sink *sink, struct tar_losses *losses,
               struct error *err)
{
    const char *digest = order_text(layer, "digest"), *hex = text_after(digest, DIGEST_PREFIX);

    if (!hex || strspn(hex, "0123456789abcdef") != DIGEST_HEX_SIZE || hex[DIGEST_HEX_SIZE])
        return error_set(err, -EINVAL, "its digest is not a SHA-256");

    _auto_free_ char *path = xasprintf("%s/sha256-%s", store, hex), *item = xasprintf("unpack %.12s", hex);
    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open its stored copy");

    struct decompression self = {.blob_fd = fd, .item = item, .blob_size = order_number(layer, "size")};
    tell_progress(item, 0, self.blob_size);

    int r = read_verified(&self, order_text(layer, "diff_id"), sink, losses, err);
    running_digest_free(&self.content);
    if (r == 0)
        tell_progress(item, self.blob_size, self.blob_size);
    else if (is_damaged(fd, digest))
        return unlink(path) < 0 ? error_errno(err, "delete its stored copy, which is damaged")
                                : error_set(err, -EBADMSG,
                                            "its stored copy was damaged, and has been deleted: build again");
    return r;
}
