#include "cli/template/upload.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/template/pack.h"
#include "cli/template/progress.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>

#define READ_SIZE (256 * KIB)

/* One reading of the bytes: the first only hashes them, and the second sends them too. */
struct pass {
    struct sink sink;
    const struct upload *upload;
    struct progress *progress;
    EVP_MD_CTX *hash;
    uint64_t size;
    char name[UPLOAD_NAME_SIZE];
    const struct pass *first;
    struct http_client *call;
};

static void pass_free(struct pass *pass)
{
    EVP_MD_CTX_free(pass->hash);
    client_end(&pass->call);
}

static void finish_hash(struct pass *pass)
{
    uint8_t digest[EVP_MAX_MD_SIZE] = {0};

    EVP_DigestFinal_ex(pass->hash, digest, NULL);
    for (size_t i = 0; i < UPLOAD_NAME_SIZE / 2; i++)
        snprintf(pass->name + 2 * i, 3, "%02x", digest[i]);
}

static int has_changed(const struct pass *pass, struct error *err)
{
    return error_set(err, -EAGAIN, "%s changed while it was uploaded: build again when nothing writes to it",
                     pass->upload->path);
}

static int take_bytes(struct sink *sink, struct cursor bytes, struct error *err)
{
    struct pass *pass = container_of(sink, struct pass, sink);

    pass->size += bytes.size;
    if (pass->first && pass->size > pass->first->size)
        return has_changed(pass, err);
    EVP_DigestUpdate(pass->hash, bytes.data, bytes.size);
    if (!pass->first)
        return progress_show_one(pass->progress, "Reading", pass->size, 0, err);

    /* The last piece is held back unless all is as it was, so the server never gets a wrong upload whole. */
    bool is_last = pass->size == pass->first->size;
    if (is_last) {
        finish_hash(pass);
        if (!text_equal(pass->name, pass->first->name))
            return has_changed(pass, err);
    }
    return client_write(pass->call, bytes, is_last, err)
               ?: progress_show_one(pass->progress, "Uploading", pass->size, pass->first->size, err);
}

static int read_file(const char *path, struct sink *sink, struct error *err)
{
    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    _auto_free_ uint8_t *piece = xmalloc(READ_SIZE);
    ssize_t n = -1;
    int r = 0;

    while (fd >= 0 && r == 0 && (n = read(fd, piece, READ_SIZE)) > 0)
        r = sink->write(sink, cursor_of(piece, (size_t)n), err);
    return n < 0 ? error_errno(err, "read %s", path) : r;
}

static int run_pass(struct pass *pass, struct error *err)
{
    const struct upload *upload = pass->upload;

    pass->sink.write = take_bytes;
    pass->hash = EVP_MD_CTX_new();
    if (!pass->hash || !EVP_DigestInit_ex(pass->hash, EVP_sha256(), NULL))
        return error_set(err, -ENOTSUP, "cannot hash %s: OpenSSL offers no SHA-256", upload->path);
    return upload->is_folder ? pack_folder(upload->path, upload->rules, &pass->sink, err)
                             : read_file(upload->path, &pass->sink, err);
}

static int send_bytes(const struct endpoint *server, const char *target, const struct pass *first,
                      struct error *err)
{
    _auto_(pass_free) struct pass pass = {
        .upload = first->upload, .progress = first->progress, .first = first};
    _auto_buffer_ struct buffer fields = {0}, line = {0};
    char size[SIZE_TEXT_SIZE];
    int r;

    http_write_field(&fields, "X-API-Key", server->key);

    struct request request = {&server->api, "PUT", target, buffer_cursor(&fields)};
    if ((r = client_begin(&request, "application/octet-stream", (int64_t)first->size, &pass.call, err)) < 0 ||
        (r = run_pass(&pass, err)) < 0)
        return r;
    if (pass.size < first->size)
        return has_changed(&pass, err);
    if ((r = client_read_reply(pass.call, err)) < 0 || (r = client_read_json(pass.call, NULL, err)) < 0 ||
        pass.progress->is_quiet)
        return r;
    buffer_add_text(&line, "Uploaded ");
    text_add_printable(&line, cursor_of_string(pass.upload->path));
    buffer_printf(&line, " (%s)\n", units_format_size(pass.size, size));
    return progress_show(pass.progress, buffer_cursor(&line), NULL, err);
}

int upload_send(const struct endpoint *server, const struct upload *upload, bool is_quiet,
                char ret_name[UPLOAD_NAME_SIZE], struct error *err)
{
    _auto_(progress_clear) struct progress progress = progress_start(is_quiet);
    _auto_(pass_free) struct pass first = {.upload = upload, .progress = &progress};
    _auto_json_ json_t *reply = NULL;

    int r = run_pass(&first, err);
    if (r < 0)
        return r;
    if (first.size == 0)
        return error_set(err, -EINVAL, "%s is empty: save the image again", upload->path);
    finish_hash(&first);

    _auto_free_ char *target = xasprintf("/hutch/v1/uploads/%s", first.name);
    if ((r = endpoint_call(server, "GET", target, NULL, &reply, err)) < 0 ||
        (!json_is_true(json_object_get(reply, "present")) &&
         (r = send_bytes(server, target, &first, err)) < 0))
        return r;
    text_copy(ret_name, UPLOAD_NAME_SIZE, first.name);
    return 0;
}

void upload_free(struct upload *upload)
{
    free(upload->path);
    json_decref(upload->rules);
}
