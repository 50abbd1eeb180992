/* COPY and ADD: a program that can read the source packs the files, and one in the step's sandbox places
 * them. */
#include "template/builder.h"

#include "base/memory.h"
#include "base/text.h"
#include "template/uploads.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

/* Only ADD's is a command of hutch-images. The others are chores, and use just its run. */
struct packer {
    struct aide reader;
    struct tool tool;
    bool is_tool;
};

static void packer_free(struct packer *packer)
{
    tool_close(&packer->tool);
    aide_stop(&packer->reader);
}

static int unpack_upload(struct builder *builder, const char *name, const char *root, struct error *err)
{
    const struct attachment store = attach_store(builder->team);
    char path[UPLOAD_PATH_SIZE];
    _auto_run_ struct run make = {0};

    if (json_object_get(builder->unpacked, name))
        return 0;
    if (!*name)
        return error_set(err, -EINVAL, "the build was sent no files");

    int r = upload_path(name, path, err) ?: upload_is_present(builder->team, name, err);
    if (r <= 0)
        return r ?: error_set(err, -ENOENT, "its files have not been uploaded: build again");
    if ((!builder->uploads.channel && workshop_start(&builder->uploads, &store, 1, err) < 0) ||
        run_start_as_root(&make, builder->uploads.channel,
                          json_pack("[ssss]", CHORES, "make-folder", root, ""), err) < 0 ||
        run_finish(&make, err) < 0 ||
        tool_run(&builder->uploads, "extract", json_pack("{ss ss}", "file", path, "root", root),
                 &builder->listener, NULL, err) < 0)
        return err->code;
    json_object_set_new(builder->unpacked, name, json_true());
    return 0;
}

static int packer_start(struct packer *packer, struct builder *builder, json_t *action,
                        const struct stage *source, bool with_times, struct error *err)
{
    const char *upload = json_get_text(action, "upload");
    _auto_free_ char *root = source ? xstrdup(STAGE_AFTER) : xasprintf("/uploads/%s", upload);
    json_t *sources = json_object_get(action, "sources");
    int r =
        source ? stage_open_reader(source, &packer->reader, err) : unpack_upload(builder, upload, root, err);

    if (r < 0)
        return r;
    if ((packer->is_tool = !source && json_is_true(json_object_get(action, "unpack"))))
        return tool_start(&packer->tool, &builder->uploads, "pack-add",
                          json_pack("{ss sO sb}", "root", root, "sources", sources, "no_times", !with_times),
                          err);

    json_t *arguments =
        json_pack("[sss*s*s*s]", CHORES, "pack-copy",
                  json_is_true(json_object_get(action, "keeps_links")) ? "--keep-links" : NULL,
                  source ? NULL : "--as-root", with_times ? NULL : "--no-times", root);
    json_array_extend(arguments, sources);
    return run_start_as_root(&packer->tool.run, source ? packer->reader.channel : builder->uploads.channel,
                             arguments, err);
}

static int packer_finish(struct packer *packer, struct error *err)
{
    return packer->is_tool ? tool_finish(&packer->tool, NULL, err) : run_finish(&packer->tool.run, err);
}

static void free_digester(EVP_MD_CTX **digester)
{
    EVP_MD_CTX_free(*digester);
}

int copy_describe(struct builder *builder, json_t *action, const struct stage *source, json_t *parts,
                  struct error *err)
{
    if (source)
        json_array_append_new(parts, json_string(stage_identity(source)));
    if (source || json_array_size(json_object_get(action, "sources")) == 0 ||
        json_is_true(json_object_get(action, "is_named_by_content")))
        return 0;

    _auto_(free_digester) EVP_MD_CTX *digester = EVP_MD_CTX_new();
    _auto_(packer_free) struct packer packer = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char digits[CACHE_KEY_SIZE];
    struct cursor piece;
    int r = packer_start(&packer, builder, action, NULL, false, err);

    if (!digester || !EVP_DigestInit_ex(digester, EVP_sha256(), NULL))
        abort();
    while (r >= 0 && (r = source_next(&packer.tool.run.output, &piece, err)) > 0)
        EVP_DigestUpdate(digester, piece.data, piece.size);
    if (r < 0 || packer_finish(&packer, err) < 0)
        return aide_failed(err);
    EVP_DigestFinal_ex(digester, digest, NULL);
    hex_format(cursor_of(digest, sizeof digest), digits);
    json_array_append_new(parts, json_string(digits));
    return 0;
}

/* `name` is NULL for packed files. */
static int start_placing(struct run *place, json_t *action, const char *name, struct sandbox *sandbox,
                         struct error *err)
{
    return run_start_as_root(place, sandbox_channel(sandbox),
                             json_pack("[ssssss*]", CHORES, name ? "place-text" : "place-copy",
                                       json_get_text(action, "to"), json_get_text(action, "owner"),
                                       json_get_text(action, "mode"), name),
                             err);
}

static int place_text(json_t *action, const json_t *text, struct sandbox *sandbox, struct error *err)
{
    struct bytes_source content = source_of_bytes(cursor_of_string(json_get_text(text, "content")));
    _auto_run_ struct run place = {0};

    return start_placing(&place, action, json_get_text(text, "name"), sandbox, err) ?: run_feed(&place, &content.source, err) ?: run_finish(&place, err);
}

static int place_files(struct builder *builder, json_t *action, const struct stage *source,
                       struct sandbox *sandbox, struct error *err)
{
    _auto_(packer_free) struct packer packer = {0};
    _auto_run_ struct run place = {0};
    struct run *pack = &packer.tool.run;

    if (packer_start(&packer, builder, action, source, true, err) < 0 ||
        start_placing(&place, action, NULL, sandbox, err) < 0 || run_feed(&place, &pack->output, err) < 0)
        return err->code;
    if (pack->has_exited && packer_finish(&packer, err) < 0)
        return err->code;
    return run_finish_pipe(pack, &place, err);
}

int copy_perform(struct builder *builder, json_t *action, const struct stage *source, struct sandbox *sandbox,
                 struct error *err)
{
    const json_t *texts = json_object_get(action, "inline");
    int r = json_array_size(json_object_get(action, "sources")) > 0
                ? place_files(builder, action, source, sandbox, err)
                : 0;

    for (size_t i = 0; r == 0 && i < json_array_size(texts); i++)
        r = place_text(action, json_array_get(texts, i), sandbox, err);
    return r;
}
