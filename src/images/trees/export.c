/* A tree as an OCI archive. The layer waits in a file, since its digest must be known before it is sent. */
#include "base/file.h"
#include "base/image_name.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/trees/digest.h"
#include "images/trees/tar.h"
#include "images/trees/trees.h"
#include "tree/path.h"
#include "tree/read.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <time.h>
#define ZLIB_CONST
#include <zlib.h>

#define MEDIA_TYPE "application/vnd.oci.image."
#define BLOCK_SIZE (64 * KIB)
#define GZIP_LEVEL 3
#define GZIP_WINDOW (MAX_WBITS + 16)
#define PACKING "write the layer"
#define SENDING "send the archive"

struct layer_writer {
    struct entry_sink sink;
    struct budget budget;
    struct archive *tar;
    z_stream gzip;
    int fd;
    struct running_digest content, blob;
};

static void layer_writer_free(struct layer_writer *self)
{
    tar_free(&self->tar);
    deflateEnd(&self->gzip);
    close_fd(&self->fd);
    running_digest_free(&self->content);
    running_digest_free(&self->blob);
}

static void header_free(struct archive_entry **header)
{
    archive_entry_free(*header);
}

static int store(struct layer_writer *self, struct cursor bytes, int flush, struct error *err)
{
    uint8_t block[BLOCK_SIZE];

    running_digest_add(&self->content, bytes);
    self->gzip.next_in = bytes.data;
    self->gzip.avail_in = (uInt)bytes.size;
    do {
        self->gzip.next_out = block;
        self->gzip.avail_out = sizeof block;
        deflate(&self->gzip, flush);

        size_t size = sizeof block - self->gzip.avail_out;
        int r = budget_claim_disk(&self->budget, self->fd, size, err);
        if (r < 0)
            return r;
        if ((r = fd_write_all(self->fd, block, size)) < 0)
            return error_system(err, r, "store it");
        running_digest_add(&self->blob, cursor_of(block, size));
    } while (self->gzip.avail_out == 0);
    return 0;
}

static la_ssize_t take_tar_bytes(struct archive *tar, void *writer, const void *data, size_t size)
{
    struct error err;

    if (store(writer, cursor_of(data, size), Z_NO_FLUSH, &err) == 0)
        return (la_ssize_t)size;
    archive_set_error(tar, -err.code, "%s", err.message);
    return -1;
}

static bool write_bytes(struct archive *tar, struct cursor bytes)
{
    return bytes.size == 0 || archive_write_data(tar, bytes.data, bytes.size) == (la_ssize_t)bytes.size;
}

/* libarchive fills up the end of a file by itself. */
static int write_content(struct archive *tar, const struct tree_entry *entry, struct error *err)
{
    static const uint8_t zeros[4 * KIB];
    struct piece piece;
    int r;

    for (uint64_t end = 0, written = 0; (r = entry_next_piece(entry, &end, &piece, err)) > 0; written = end) {
        for (; written < piece.offset; written += sizeof zeros)
            if (!write_bytes(tar, cursor_of(zeros, MIN_OF(sizeof zeros, piece.offset - written))))
                return tar_error(tar, PACKING, err);
        if (!write_bytes(tar, piece.bytes))
            return tar_error(tar, PACKING, err);
    }
    return r;
}

static int take(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct layer_writer *self = (struct layer_writer *)sink;
    _auto_(header_free) struct archive_entry *header = archive_entry_new();
    struct cursor attributes = entry->attributes, value;

    if (text_after(path_name(entry->path), ".wh."))
        return error_set(err, -EINVAL,
                         "an image cannot hold '%.300s', whose name would mean a deletion: rename it",
                         entry->path);
    if (*entry->path && budget_spend(&self->budget, entry->size, err) < 0)
        return err->code;
    archive_entry_copy_pathname(header, path_at_root(entry->path));
    archive_entry_set_mode(header, (entry->type == ENTRY_HARD_LINK ? S_IFREG : entry->type) | entry->mode);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_mtime(header, entry->mtime.tv_sec, entry->mtime.tv_nsec);
    archive_entry_set_size(header, (la_int64_t)entry->size);
    if (entry->type == ENTRY_HARD_LINK)
        archive_entry_copy_hardlink(header, path_at_root(entry->link));
    if (entry->type == S_IFLNK)
        archive_entry_copy_symlink(header, entry->link);
    for (const char *name; cursor_string(&attributes, &name) && cursor_blob(&attributes, &value);)
        archive_entry_xattr_add_entry(header, name, value.data, value.size);
    if (archive_write_header(self->tar, header) != ARCHIVE_OK)
        return tar_error(self->tar, PACKING, err);
    return entry->type == S_IFREG ? write_content(self->tar, entry, err) : 0;
}

static int write_layer(struct layer_writer *self, const char *root, const char *scratch, struct error *err)
{
    _auto_(tree_reader_free) struct tree_reader reader = {.sink = &self->sink};
    _auto_free_ char *temporary = xasprintf("%s/export-XXXXXX", scratch);
    _auto_close_ int root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;

    if (root_fd < 0 || fstat(root_fd, &st) < 0)
        return error_errno(err, "open the folder '%s'", root);
    if ((self->fd = mkostemp(temporary, O_CLOEXEC)) < 0 || unlink(temporary) < 0)
        return error_errno(err, "make a temporary file in '%s'", scratch);
    if (deflateInit2(&self->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK ||
        !(self->tar = archive_write_new()))
        abort();
    if (archive_write_set_format_pax(self->tar) != ARCHIVE_OK ||
        archive_write_set_options(self->tar, "hdrcharset=BINARY,xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_open(self->tar, self, NULL, take_tar_bytes, NULL) != ARCHIVE_OK)
        return tar_error(self->tar, PACKING, err);
    if (tree_read_one(&reader, root_fd, ".", &st, "", err) < 0 ||
        tree_read_folder(&reader, root_fd, ".", err) < 0) {
        archive_write_fail(self->tar); /* Or freeing it would go on writing. */
        return err->code;
    }
    if (archive_write_close(self->tar) != ARCHIVE_OK)
        return tar_error(self->tar, PACKING, err);
    return store(self, cursor_of_string(""), Z_FINISH, err);
}

int trees_pack_layer(const json_t *order, const char *root, json_t **ret_diff_id, struct error *err)
{
    _auto_(layer_writer_free) struct layer_writer layer = {
        .sink.take = take, .budget = order_budget(order), .fd = -1};

    if (write_layer(&layer, root, order_text(order, "scratch"), err) < 0)
        return err->code;
    *ret_diff_id = json_string(running_digest_text(&layer.content));
    return take_fd(&layer.fd);
}

static bool start_file(struct archive *out, const char *path, uint64_t size)
{
    _auto_(header_free) struct archive_entry *header = archive_entry_new();

    archive_entry_copy_pathname(header, path);
    archive_entry_set_mode(header, S_IFREG | 0644);
    archive_entry_set_size(header, (la_int64_t)size);
    return archive_write_header(out, header) == ARCHIVE_OK;
}

/* Returns its descriptor, or NULL. */
static json_t *start_blob(struct archive *out, const char *media_type, struct running_digest *digest)
{
    _auto_free_ char *path =
        xasprintf("blobs/sha256/%s", text_after(running_digest_text(digest), DIGEST_PREFIX));

    if (!start_file(out, path, digest->size))
        return NULL;
    return json_pack("{ss ss sI}", "mediaType", media_type, "digest", digest->text, "size",
                     (json_int_t)digest->size);
}

/* These two take the document. It is NULL if a part of it could not be sent, and then they fail too. */
static json_t *send_json_blob(struct archive *out, const char *media_type, json_t *taken)
{
    _auto_json_ json_t *document = taken;
    _auto_(running_digest_free) struct running_digest digest = {0};
    _auto_buffer_ struct buffer text = {0};

    if (!document)
        return NULL;
    json_write(&text, document);
    running_digest_add(&digest, buffer_cursor(&text));

    _auto_json_ json_t *descriptor = start_blob(out, media_type, &digest);
    return descriptor && write_bytes(out, buffer_cursor(&text)) ? take_pointer(&descriptor) : NULL;
}

static bool send_json_file(struct archive *out, const char *path, json_t *taken)
{
    _auto_json_ json_t *document = taken;
    _auto_buffer_ struct buffer text = {0};

    if (!document)
        return false;
    json_write(&text, document);
    return start_file(out, path, text.size) && write_bytes(out, buffer_cursor(&text));
}

static json_t *send_layer(struct archive *out, struct layer_writer *layer)
{
    _auto_json_ json_t *descriptor = start_blob(out, MEDIA_TYPE "layer.v1.tar+gzip", &layer->blob);
    uint8_t block[BLOCK_SIZE];

    for (uint64_t sent = 0; descriptor && sent < layer->blob.size;) {
        ssize_t n = pread(layer->fd, block, sizeof block, (off_t)sent);

        if (n <= 0 || !write_bytes(out, cursor_of(block, (size_t)n)))
            return NULL;
        sent += (uint64_t)n;
    }
    return take_pointer(&descriptor);
}

static json_t *make_configuration(const json_t *order, const char *diff_id)
{
    _auto_json_ json_t *now = json_time((int64_t)time(NULL) * 1000);
    json_t *config = json_object_get(order, "config");

    return json_pack("{sO ss ss so s{ss s[s]} s[{sO ss}]}", "created", now, "architecture", OCI_ARCHITECTURE,
                     "os", "linux", "config", json_is_object(config) ? json_incref(config) : json_object(),
                     "rootfs", "type", "layers", "diff_ids", diff_id, "history", "created", now, "comment",
                     order_text(order, "history_comment"));
}

static bool send_image(struct archive *out, const json_t *order, struct layer_writer *layer)
{
    if (!send_json_file(out, "oci-layout", json_pack("{ss}", "imageLayoutVersion", "1.0.0")))
        return false;

    _auto_json_ json_t *config = send_json_blob(
        out, MEDIA_TYPE "config.v1+json", make_configuration(order, running_digest_text(&layer->content)));
    _auto_json_ json_t *blob = config ? send_layer(out, layer) : NULL;
    _auto_json_ json_t *manifest =
        send_json_blob(out, MEDIA_TYPE "manifest.v1+json",
                       json_pack("{si ss sO s[O]}", "schemaVersion", 2, "mediaType",
                                 MEDIA_TYPE "manifest.v1+json", "config", config, "layers", blob));
    json_object_set_new(manifest, "annotations",
                        json_pack("{ss}", "org.opencontainers.image.ref.name", order_text(order, "name")));
    return send_json_file(out, "index.json",
                          json_pack("{si ss s[O]}", "schemaVersion", 2, "mediaType",
                                    MEDIA_TYPE "index.v1+json", "manifests", manifest));
}

int trees_export(const json_t *order, json_t *result, struct error *err)
{
    _auto_(layer_writer_free) struct layer_writer layer = {
        .sink.take = take, .budget = order_budget(order), .fd = -1};
    int r = write_layer(&layer, order_text(order, "root"), order_text(order, "scratch"), err);

    if (r < 0)
        return r;

    _auto_(tar_free) struct archive *out = archive_write_new();
    if (!out)
        abort();
    if (archive_write_set_format_pax_restricted(out) != ARCHIVE_OK ||
        archive_write_open_fd(out, STDOUT_FILENO) != ARCHIVE_OK || !send_image(out, order, &layer) ||
        archive_write_close(out) != ARCHIVE_OK) {
        archive_write_fail(out);
        return tar_error(out, SENDING, err);
    }
    result_set_spent(result, &layer.budget);
    return 0;
}
