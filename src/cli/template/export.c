#include "cli/template/export.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/console.h"
#include "cli/client/path.h"
#include "cli/client/signals.h"
#include "cli/template/interrupt.h"
#include "cli/template/progress.h"
#include "http/url.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

struct download {
    const struct command *command;
    const char *name, *file;
    int fd;
    uint64_t size;
    struct progress progress;
};

static int receive(void *argument, struct error *err)
{
    struct download *download = argument;
    _auto_call_ struct http_client *call = NULL;
    _auto_buffer_ struct buffer target = {0};
    struct cursor piece;

    buffer_add_text(&target, "/hutch/v1/templates/");
    url_encode(&target, download->name);
    buffer_add_text(&target, "/export");

    int r = endpoint_ask(&download->command->server, "GET", buffer_text(&target), NULL, &call, err);
    if (r < 0)
        return r;
    while ((r = http_read_body(&call->reader, &piece, err)) > 0) {
        if (download->fd == STDOUT_FILENO)
            r = console_write(download->fd, piece, err);
        else if ((r = fd_write_all(download->fd, piece.data, piece.size)) < 0)
            r = error_system(err, r, "write %s", download->file);
        download->size += piece.size;
        if (r < 0 || (r = progress_show_one(&download->progress, "Exporting", download->size, 0, err)) < 0)
            return r;
    }
    if (r < 0)
        error_prepend(err, "the export of %s was cut short", download->name);
    return r;
}

/* A pipe or a device must be written to, and not replaced. */
static int write_in_place(struct download *download, struct error *err)
{
    _auto_close_ int fd = open(download->file, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "write %s", download->file);
    download->fd = fd;
    return receive(download, err);
}

static int write_and_rename(struct download *download, struct error *err)
{
    _auto_free_ char *resolved = realpath(download->file, NULL); /* so that a symlink stays one */
    const char *path = resolved ?: download->file;
    _auto_free_ char *folder = path_parent(path);
    char suffix[12];

    random_name(suffix, sizeof suffix);
    signals_catch();

    _auto_free_ char *temporary = xasprintf("%s/.hutch-export-%s", folder, suffix);
    _auto_close_ int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_errno(err, "write %s", download->file);
    download->fd = fd;

    int r = interruptible(receive, download, err);
    if (r == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
        r = error_errno(err, "write %s", download->file);
    if (r < 0)
        unlink(temporary);
    return r;
}

int template_export(const struct command *command, const char *name, const char *file, struct error *err)
{
    struct download download = {.command = command,
                                .name = name,
                                .file = file,
                                .fd = STDOUT_FILENO,
                                .progress = progress_start(command->json)};
    struct stat st;
    int r;

    if (text_equal(file, "-"))
        r = receive(&download, err);
    else if (path_means_folder(file) || (stat(file, &st) == 0 && !S_ISREG(st.st_mode)))
        r = write_in_place(&download, err);
    else
        r = write_and_rename(&download, err);
    progress_clear(&download.progress);

    if (r < 0)
        return signals_last_ending() ? EXIT_BY_SIGNAL + signals_last_ending() : r;
    if (!command->json)
        return 0;
    return console_write_json(json_pack("{so so sI}", "id", json_text(name), "file", json_text(file),
                                        "sizeBytes", (json_int_t)download.size),
                              err);
}
