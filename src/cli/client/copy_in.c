#include "cli/client/copy.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/console.h"
#include "cli/client/path.h"
#include "cli/client/remote_files.h"
#include "cli/client/remote_process.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define READ_SIZE (256 * KIB)
#define CHMOD_BATCH_SIZE (32 * KIB)
#define NEW_FILE_MODE 0644
#define NEW_FOLDER_MODE 0755

struct upload {
    const struct remote_sandbox *sandbox;
    struct copy_counts *counts;
    struct buffer piece;
    json_t *chmods; /* for each mode, the arguments of a chmod that has yet to run */
    size_t chmods_size;
    unsigned depth;
};

static int failed_at(const struct upload *upload, const char *to, struct error *err)
{
    error_prepend(err, "cannot copy to %s:%s", upload->sandbox->id, to);
    return err->code;
}

static int run_chmods(struct upload *upload, struct error *err)
{
    const char *mode;
    json_t *arguments;

    json_object_foreach (upload->chmods, mode, arguments) {
        int r = remote_process_run_tool(upload->sandbox, "chmod", json_incref(arguments), err);

        if (r < 0) {
            error_prepend(err, "cannot set the modes of the copies");
            return r;
        }
    }
    json_object_clear(upload->chmods);
    upload->chmods_size = 0;
    return 0;
}

/* The owner keeps the right to write, so that the same copy can be made again. */
static int queue_chmod(struct upload *upload, const char *to, mode_t mode, struct error *err)
{
    mode_t wanted = (mode & 0755) | (S_ISDIR(mode) ? 0700 : 0600);
    char octal[8];

    if (wanted == (S_ISDIR(mode) ? NEW_FOLDER_MODE : NEW_FILE_MODE))
        return 0;
    snprintf(octal, sizeof octal, "%o", wanted);
    if (!json_object_get(upload->chmods, octal))
        json_object_set_new(upload->chmods, octal, json_pack("[ss]", "--", octal));
    json_array_append_new(json_object_get(upload->chmods, octal), json_text(to));
    upload->chmods_size += strlen(to) + sizeof(char *);
    return upload->chmods_size < CHMOD_BATCH_SIZE ? 0 : run_chmods(upload, err);
}

static int read_piece(struct upload *upload, int fd, struct cursor *ret, struct error *err)
{
    if (fd == STDIN_FILENO)
        return console_read(ret, err);

    uint8_t *room = buffer_reserve(&upload->piece, READ_SIZE);
    ssize_t n = read(fd, room, READ_SIZE);
    if (n < 0)
        return error_errno(err, "read the source");
    *ret = cursor_of(room, (size_t)n);
    return n > 0;
}

static int send_content(struct upload *upload, int fd, const char *to, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;
    struct cursor piece;

    /* Reading first leaves the destination alone if the source is unreadable, and lets a pipe take its time.
     */
    int more = read_piece(upload, fd, &piece, err);
    if (more < 0 || remote_files_begin_write(upload->sandbox, to, &call, err) < 0)
        return failed_at(upload, to, err);
    for (; more > 0; more = read_piece(upload, fd, &piece, err)) {
        if (client_write(call, piece, false, err) < 0)
            return failed_at(upload, to, err);
        upload->counts->bytes += (json_int_t)piece.size;
    }
    if (more < 0 || remote_files_end_write(call, err) < 0)
        return failed_at(upload, to, err);
    upload->counts->files++;
    return 0;
}

static int send_file(struct upload *upload, const char *from, mode_t mode, const char *to, struct error *err)
{
    _auto_close_ int fd = open(from, O_RDONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open %s", from);

    int r = send_content(upload, fd, to, err);
    return r < 0 ? r : queue_chmod(upload, to, mode, err);
}

static int send_symlink(struct upload *upload, const char *from, const char *to, struct error *err)
{
    char text[PATH_MAX];
    ssize_t size = readlink(from, text, sizeof text);

    if (size < 0)
        return error_errno(err, "read the symlink %s", from);

    json_t *arguments =
        json_pack("[ssoo]", "-sfT", "--", json_bytes(cursor_of(text, (size_t)size)), json_text(to));
    if (remote_process_run_tool(upload->sandbox, "ln", arguments, err) < 0)
        return failed_at(upload, to, err);
    upload->counts->symlinks++;
    return 0;
}

static int send_any(struct upload *upload, const char *from, const char *to, struct error *err);

static int send_folder(struct upload *upload, const char *from, mode_t mode, const char *to,
                       struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(AT_FDCWD, from);
    if (!folder)
        return error_errno(err, "open %s", from);
    if (copy_check_depth(upload->depth++, err) < 0)
        return err->code;

    int r = remote_files_make_folder(upload->sandbox, to, err);
    if (r < 0 && r != -EEXIST)
        return failed_at(upload, to, err);
    if (r == 0 && (r = queue_chmod(upload, to, mode, err)) < 0)
        return r;
    upload->counts->folders++;

    for (struct dirent *child; (errno = 0, child = folder_next(folder));) {
        _auto_free_ char *child_from = path_join(from, child->d_name);
        _auto_free_ char *child_to = path_join(to, child->d_name);

        if ((r = send_any(upload, child_from, child_to, err)) < 0)
            return r;
    }
    upload->depth--;
    return errno ? error_errno(err, "list %s", from) : 0;
}

static int send_any(struct upload *upload, const char *from, const char *to, struct error *err)
{
    struct stat st;

    if (lstat(from, &st) < 0)
        return error_errno(err, "read %s", from);
    if (S_ISDIR(st.st_mode))
        return send_folder(upload, from, st.st_mode, to, err);
    if (S_ISLNK(st.st_mode))
        return send_symlink(upload, from, to, err);
    if (S_ISREG(st.st_mode))
        return send_file(upload, from, st.st_mode, to, err);
    cli_fail("skipped %s: it is not a file, folder or symlink", from);
    upload->counts->skipped++;
    return 0;
}

static int send_source(struct upload *upload, const char *source, const char *destination, struct error *err)
{
    _auto_entry_ struct remote_entry existing = {0};

    int r = remote_files_stat(upload->sandbox, destination, &existing, err);
    if (r < 0 && r != -ENOENT)
        return failed_at(upload, destination, err);

    bool into_folder = existing.is_folder || path_means_folder(destination);
    if (text_equal(source, "-")) {
        if (into_folder)
            return error_set(err, -EISDIR, "%s is a folder: add a file name for standard input", destination);
        return send_content(upload, STDIN_FILENO, destination, err);
    }

    /* As with cp, "new/" names the copy of a folder, and the place for anything else. */
    struct stat st;
    if (!existing.is_folder && lstat(source, &st) == 0 && S_ISDIR(st.st_mode))
        into_folder = false;

    _auto_free_ char *name = path_name(source);
    _auto_free_ char *to = path_join(destination, into_folder ? name : ".");
    return (r = send_any(upload, source, to, err)) < 0 ? r : run_chmods(upload, err);
}

int copy_in(const struct remote_sandbox *sandbox, const char *source, const char *destination,
            struct copy_counts *counts, struct error *err)
{
    struct upload upload = {.sandbox = sandbox, .counts = counts, .chmods = json_object()};
    int r = send_source(&upload, source, destination, err);

    json_decref(upload.chmods);
    buffer_free(&upload.piece);
    return r;
}
