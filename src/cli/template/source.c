#include "cli/template/source.h"

#include "base/file.h"
#include "base/image_name.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/path.h"
#include "template/dockerfile/dockerfile.h"
#include "template/dockerfile/ignore.h"

#include <fcntl.h>
#include <sys/stat.h>

static int check_archive(const struct upload *upload, struct error *err)
{
    _auto_free_ char *index = path_join(upload->path, "index.json");
    struct stat st;

    if (stat(upload->path, &st) < 0)
        return error_errno(err, "read %s", upload->path);
    if (upload->is_folder && !S_ISDIR(st.st_mode))
        return error_set(err, -ENOTDIR, "%s is not a folder: an archive is given as oci-archive:FILE",
                         upload->path);
    if (upload->is_folder && access(index, F_OK) < 0 && errno == ENOENT)
        return error_set(err, -EINVAL, "%s has no index.json: give the folder of an OCI layout",
                         upload->path);
    if (!upload->is_folder && !S_ISREG(st.st_mode))
        return error_set(err, -EINVAL, "%s is not a plain file: %s", upload->path,
                         S_ISDIR(st.st_mode) ? "a folder is given as oci:DIR" : "save the archive as one");
    return 0;
}

int source_from_image(const char *reference, json_t *request, struct source *ret, struct error *err)
{
    const char *folder = text_after(reference, "oci:");
    const char *path = folder ?: text_after(reference, "oci-archive:") ?: text_after(reference, "docker-archive:");
    struct image_name name;

    if (!path) {
        json_object_set_new(request, "image", json_text(reference));
        ret->images = json_pack("[o]", json_text(reference));
        return image_name_parse(reference, &name, err);
    }

    size_t length = strcspn(path, ":");
    if (length == 0)
        return error_set(err, -EINVAL, "\"%s\" has no path: put one after the first colon", reference);
    if (path[length] && path[length + 1])
        json_object_set_new(request, "archiveName", json_text(path + length + 1));
    ret->upload = (struct upload){.path = xmemdup(path, length), .is_folder = folder != NULL};
    ret->field = "archive";
    return check_archive(&ret->upload, err);
}

static char *find_dockerfile(const char *folder)
{
    _auto_free_ char *usual = path_join(folder, "Dockerfile"), *lower = path_join(folder, "dockerfile");

    return access(usual, F_OK) < 0 && access(lower, F_OK) == 0 ? take_pointer(&lower) : take_pointer(&usual);
}

/* The Dockerfile's own rules replace the folder's. */
static int read_rules(const char *folder, const char *file, json_t **ret, struct error *err)
{
    _auto_free_ char *own = xasprintf("%s.dockerignore", file), *shared = path_join(folder, ".dockerignore");
    const char *path = !text_equal(file, "-") && access(own, F_OK) == 0 ? own : shared;
    _auto_buffer_ struct buffer text = {0};

    int r = file_read(AT_FDCWD, path, DOCKERFILE_SIZE_MAX, &text);
    if (r == -EFBIG)
        return error_set(err, r, "%s is larger than %llu MiB: use wildcards", path,
                         DOCKERFILE_SIZE_MAX / MIB);
    if (r < 0)
        return r == -ENOENT ? 0 : error_system(err, r, "read %s", path);
    if ((r = ignore_parse(buffer_cursor(&text), ret, err)) < 0)
        error_prepend(err, "%s", path);
    return r;
}

/* The server has these itself, so they are no reason to send it a login to Docker Hub. */
static bool is_built_in(const char *image)
{
    struct cursor name = cursor_of(image, strcspn(image, ":"));

    return (cursor_equals(name, "base") || cursor_equals(name, "e2bdev/base")) &&
           !strchr(image + name.size, '/');
}

static int read_dockerfile(const char *file, struct buffer *text, struct error *err)
{
    bool is_input = text_equal(file, "-");
    int r = is_input ? fd_read_all(STDIN_FILENO, DOCKERFILE_SIZE_MAX, text)
                     : file_read(AT_FDCWD, file, DOCKERFILE_SIZE_MAX, text);

    if (r == -ENOENT)
        return error_set(err, r, "there is no %s: name the Dockerfile with -f FILE", file);
    if (r == -EFBIG)
        return error_set(err, r, "the Dockerfile is larger than %llu MiB: COPY large files instead",
                         DOCKERFILE_SIZE_MAX / MIB);
    return r < 0 ? error_system(err, r, "read %s", is_input ? "standard input" : file) : 0;
}

int source_from_dockerfile(const char *folder, const char *file, json_t *request, struct source *ret,
                           struct error *err)
{
    _auto_close_ int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return errno == ENOTDIR ? error_set(err, -ENOTDIR, "%s is not a folder: write -f FILE DIR", folder)
                                : error_errno(err, "open the folder %s", folder);

    _auto_free_ char *path = file ? xstrdup(file) : find_dockerfile(folder);
    _auto_(dockerfile_free) struct dockerfile parsed = {0};
    _auto_buffer_ struct buffer text = {0};

    int r = read_dockerfile(path, &text, err);
    if (r < 0)
        return r;
    if ((r = dockerfile_parse(buffer_cursor(&text), json_object_get(request, "args"),
                              reply_text(request, "target"), &parsed, err)) < 0) {
        error_prepend(err, "%s", text_equal(path, "-") ? "standard input" : path);
        return r;
    }

    /* A comment may hold a NUL, which the request may not. */
    for (size_t i = 0; i < text.size; i++)
        text.data[i] = text.data[i] ?: '?';
    json_object_set_new(request, "dockerfile", json_bytes(buffer_cursor(&text)));

    ret->images = json_array();
    for (size_t i = 0; i < json_array_size(parsed.images); i++)
        if (!is_built_in(json_string_value(json_array_get(parsed.images, i))))
            json_array_append(ret->images, json_array_get(parsed.images, i));
    if (!parsed.uses_context)
        return 0;
    ret->upload = (struct upload){.path = xstrdup(folder), .is_folder = true};
    ret->field = "context";
    return read_rules(folder, path, &ret->upload.rules, err);
}

void source_free(struct source *source)
{
    json_decref(source->images);
    upload_free(&source->upload);
}
