/* COPY and WORKDIR, as Docker has them. */
#include "guest/chores/chores.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/user.h"
#include "tree/path.h"
#include "tree/read.h"
#include "tree/sources.h"
#include "tree/stream.h"

#include <fcntl.h>

#define TEXT_SIZE_MAX (16 * MIB)

struct copy {
    struct entry_sink sink;
    struct placer placer; /* it holds the owner */
    bool sets_owner, sets_mode;
    mode_t mode;
    enum stream_shape shape;
    struct buffer destination; /* a real path */
    bool names_folder;
};

static void copy_free(struct copy *self)
{
    placer_close(&self->placer);
    buffer_free(&self->destination);
}

int chore_pack_copy(char **arguments, struct error *err)
{
    _auto_buffer_ struct buffer patterns = {0};
    struct sources sources = {0};

    for (; arguments[1]; arguments++) {
        if (text_equal(*arguments, "--keep-links"))
            sources.keeps_links = true;
        else if (text_equal(*arguments, "--as-root"))
            sources.gives_all_to_root = true;
        else if (text_equal(*arguments, "--no-times"))
            sources.omits_times = true;
        else
            break;
    }
    sources.root = *arguments;
    while (*++arguments)
        buffer_add_string(&patterns, *arguments);
    sources.patterns = buffer_cursor(&patterns);
    return sources_pack(&sources, STDOUT_FILENO, err);
}

static int read_owner(struct copy *self, const char *text, struct error *err)
{
    struct user user;

    if (!(self->sets_owner = *text))
        return 0;
    /* Unlike in USER, a lone number is the group's too. */
    if (user_read_id(text, &user.uid))
        user.gid = user.uid;
    else if (user_find(text, &user, err) < 0)
        return err->code;
    self->placer.uid = user.uid;
    self->placer.gid = user.gid;
    return 0;
}

static int read_mode(struct copy *self, const char *text, struct error *err)
{
    unsigned long mode = strtoul(text, NULL, 8);

    if (text[strspn(text, "01234567")] || mode > MODE_BITS)
        return error_set(err, -EINVAL, "the mode '%s' is not an octal number up to 7777", text);
    self->sets_mode = *text;
    self->mode = (mode_t)mode;
    return 0;
}

static int check_shape(const struct copy *self, struct error *err)
{
    if (self->shape != STREAM_SEVERAL || self->names_folder)
        return 0;
    return error_set(err, -ENOTDIR, "several sources need a folder to go into: end '%.300s' with a slash",
                     buffer_text(&self->destination));
}

static int take(struct entry_sink *sink, const struct tree_entry *given, struct error *err)
{
    struct copy *self = (struct copy *)sink;
    _auto_buffer_ struct buffer path = {0}, link = {0};
    struct tree_entry entry = *given;

    if (entry.type == ENTRY_DELETION)
        return error_set(err, -EBADMSG, "a copy cannot delete '%.300s'", entry.path);
    buffer_add_cursor(&path, buffer_cursor(&self->destination));
    if (self->shape != STREAM_ONE_FILE || self->names_folder)
        buffer_add_text(&path, entry.path);
    entry.path = buffer_text(&path);
    if (entry.type == ENTRY_HARD_LINK) {
        buffer_printf(&link, "%s%s", buffer_text(&self->destination), entry.link);
        entry.link = buffer_text(&link);
    }
    if (self->sets_owner) {
        entry.uid = self->placer.uid;
        entry.gid = self->placer.gid;
    }
    if (self->sets_mode)
        entry.mode = self->mode;
    return check_shape(self, err) ?: placer_put(&self->placer, &entry, err);
}

static int copy_open(struct copy *self, const char *destination, const char *owner, const char *mode,
                     struct error *err)
{
    _auto_buffer_ struct buffer clean = {0};
    struct stat st;

    self->sink.take = take;
    self->placer.manner = PLACE_COPYING;
    if (*destination != '/')
        return error_set(err, -EINVAL, "the destination '%.300s' is not an absolute path", destination);
    path_add(&clean, destination);
    if (read_owner(self, owner, err) < 0 || read_mode(self, mode, err) < 0 ||
        placer_open(&self->placer, "/", err) < 0 ||
        path_resolve(self->placer.root_fd, buffer_text(&clean), &self->destination, err) < 0)
        return err->code;

    const char *name = path_name(destination);
    self->names_folder =
        !*name || text_equal(name, ".") || text_equal(name, "..") ||
        (fstatat(self->placer.root_fd, path_at_root(buffer_text(&self->destination)), &st, 0) == 0 &&
         S_ISDIR(st.st_mode));
    return 0;
}

static int make_destination(struct copy *self, struct error *err)
{
    return placer_make_folder(&self->placer, buffer_text(&self->destination), err);
}

/* ~USER/PATH starts at that user's home, which only the sandbox knows. */
static int expand_home(const char *path, struct buffer *out, struct error *err)
{
    if (*path == '~') {
        const char *rest = strchrnul(++path, '/');
        _auto_free_ char *name = xmemdup(path, (size_t)(rest - path));
        struct user user;

        if (user_find(name, &user, err) < 0)
            return err->code;
        buffer_add_text(out, user.home);
        path = rest;
    }
    buffer_add_text(out, path);
    return 0;
}

int chore_place_copy(char **arguments, struct error *err)
{
    _auto_(copy_free) struct copy self = {0};
    _auto_buffer_ struct buffer destination = {0};

    if (expand_home(arguments[0], &destination, err) < 0 ||
        copy_open(&self, buffer_text(&destination), arguments[1], arguments[2], err) < 0 ||
        stream_read_entries(STDIN_FILENO, &self.shape, &self.sink, err) < 0)
        return err->code;
    /* Empty folders give no entry. */
    return self.shape == STREAM_ONE_FILE || self.shape == STREAM_NOTHING ? 0 : check_shape(&self, err) ?: make_destination(&self, err);
}

static int give_text(void *source, struct piece *ret, struct error *err)
{
    *ret = (struct piece){0, cursor_take(source, TEXT_SIZE_MAX)};
    return ret->bytes.size > 0;
}

int chore_place_text(char **arguments, struct error *err)
{
    _auto_(copy_free) struct copy self = {.shape = STREAM_ONE_FILE};
    _auto_buffer_ struct buffer text = {0}, name = {0};
    int r = fd_read_all(STDIN_FILENO, TEXT_SIZE_MAX, &text);
    struct cursor unread = buffer_cursor(&text);

    if (r < 0)
        return error_system(err, r, "receive the text of '%s'", arguments[3]);
    path_add(&name, arguments[3]);
    if (name.size == 0)
        return error_set(err, -EINVAL, "'%.300s' cannot be the name of a file", arguments[3]);

    const struct tree_entry entry = {.path = buffer_text(&name),
                                     .type = S_IFREG,
                                     .mode = 0644,
                                     .mtime.tv_nsec = UTIME_OMIT,
                                     .link = "",
                                     .size = text.size,
                                     .next_piece = give_text,
                                     .source = &unread};
    return copy_open(&self, arguments[0], arguments[1], arguments[2], err) ?: take(&self.sink, &entry, err);
}

int chore_make_folder(char **arguments, struct error *err)
{
    _auto_(copy_free) struct copy self = {0};

    return copy_open(&self, arguments[0], arguments[1], "", err) ?: make_destination(&self, err);
}

int copy_folder(const char *from, const char *to, const char *owner, struct error *err)
{
    _auto_(copy_free) struct copy self = {0};
    _auto_(tree_reader_free) struct tree_reader reader = {.sink = &self.sink};

    return copy_open(&self, to, owner, "", err) ?: tree_read_folder(&reader, AT_FDCWD, from, err);
}
