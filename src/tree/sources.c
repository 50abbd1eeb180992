#include "tree/sources.h"

#include "base/memory.h"
#include "tree/match.h"
#include "tree/path.h"
#include "tree/read.h"
#include "tree/stream.h"

#include <fcntl.h>

#define MATCHES_SIZE_MAX (32 * MIB)

struct packing {
    struct entry_sink sink;
    struct sources *sources;
    int root_fd;
    struct buffer matches; /* strings */
    size_t match_count;
    struct stream_writer writer;
};

static void packing_free(struct packing *self)
{
    close_fd(&self->root_fd);
    buffer_free(&self->matches);
    stream_writer_free(&self->writer);
}

static int add_match(struct packing *self, const char *folder, const char *path, struct error *err)
{
    buffer_printf_string(&self->matches, "%s%s", folder, path);
    self->match_count++;
    if (self->matches.size > MATCHES_SIZE_MAX)
        return error_set(err, -E2BIG, "the wildcards match over %llu MiB of names: copy their folder instead",
                         MATCHES_SIZE_MAX / MIB);
    return 0;
}

/* A folder that matches brings all that it holds, so nothing in it matches again. */
static int search(struct packing *self, const char *folder, const char *pattern, struct error *err)
{
    _auto_buffer_ struct buffer real = {0};
    _auto_(walk_free) struct walk walk = {0};
    int r = path_resolve(self->root_fd, folder, &real, err);

    if (r < 0)
        return r;
    if ((r = walk_start_at(&walk, self->root_fd, path_at_root(buffer_text(&real)))) < 0)
        return r == -ENOENT || r == -ENOTDIR ? 0 : error_system(err, r, "read the folder '%s'", folder);
    if (match_path(pattern, "") == MATCH_WHOLE)
        return add_match(self, buffer_text(&real), "", err);
    for (int step; r == 0 && (step = tree_next(&walk, err)) != WALK_END;) {
        if (step < 0)
            return step;

        enum match match = step == WALK_LEFT ? MATCH_NEVER : match_path(pattern, buffer_text(&walk.path));
        if (match == MATCH_WHOLE)
            r = add_match(self, folder, buffer_text(&walk.path), err);
        else if (match == MATCH_BENEATH && step == WALK_FOLDER)
            r = tree_enter(&walk, err);
    }
    return r;
}

static int look_up(struct packing *self, const char *path, struct error *err)
{
    _auto_buffer_ struct buffer real = {0};
    struct stat st;
    int r = path_resolve_parent(self->root_fd, path, &real, err);

    if (r < 0 || fstatat(self->root_fd, path_at_root(buffer_text(&real)), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return r;
    return add_match(self, path, "", err);
}

/* As in Docker, symlinks are followed up to the first name with a wildcard. */
static int expand(struct packing *self, const char *pattern, struct error *err)
{
    _auto_buffer_ struct buffer clean = {0};
    size_t count_before = self->match_count, plain_size = 0;

    path_add(&clean, pattern);

    struct cursor rest = buffer_cursor(&clean), name;
    cursor_skip(&rest, 1);
    while (cursor_field(&rest, '/', &name) && !has_wildcard(name))
        plain_size += 1 + name.size;

    /* It would match nothing, which for a wildcard is no error. */
    for (size_t depth = 1; cursor_field(&rest, '/', &name);)
        if (++depth > PATTERN_DEPTH_MAX)
            return error_set(err, -E2BIG, "the pattern '%.100s' has more than %d levels: use **", pattern,
                             PATTERN_DEPTH_MAX);

    _auto_free_ char *plain = xmemdup(buffer_text(&clean), plain_size);
    int r = plain_size == clean.size ? look_up(self, plain, err)
                                     : search(self, plain, buffer_text(&clean) + plain_size, err);
    /* As with BuildKit, where "yarn.lock*" is the way to copy a file that may not be there. */
    bool is_optional = plain_size < clean.size && (!strchr(pattern, '[') || strchr(pattern, ']'));

    if (r == 0 && self->match_count == count_before && !is_optional)
        return error_set(err, -ENOENT, "no file matches '%.300s'", pattern);
    return r;
}

static int take(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct packing *self = (struct packing *)sink;

    /* An archive has no say over the destination itself, and its devices are left out. */
    if (!*entry->path || entry->type == ENTRY_DELETION)
        return 0;
    return path_check(entry->path, err)
               ?: budget_spend(&self->sources->budget, entry->size, err)
                      ?: self->writer.sink.take(&self->writer.sink, entry, err);
}

static int pack(struct packing *self, const char *match, int output_fd, struct error *err)
{
    const struct sources *sources = self->sources;
    _auto_(tree_reader_free) struct tree_reader reader = {.sink = &self->sink,
                                                          .gives_all_to_root = sources->gives_all_to_root};
    _auto_buffer_ struct buffer real = {0};
    struct stat st;
    int r = (sources->keeps_links ? path_resolve_parent : path_resolve)(self->root_fd, match, &real, err);
    const char *path = path_at_root(buffer_text(&real)), *shown = path_at_root(match);

    if (r < 0)
        return r;
    if (fstatat(self->root_fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "find what '%s' links to", shown);

    _auto_close_ int fd =
        sources->is_archive && S_ISREG(st.st_mode) ? openat(self->root_fd, path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_archive = fd >= 0 && sources->is_archive(fd);
    if (!self->writer.sink.take)
        stream_writer_start(&self->writer, output_fd,
                            self->match_count > 1               ? STREAM_SEVERAL
                            : is_archive || S_ISDIR(st.st_mode) ? STREAM_FOLDER
                                                                : STREAM_ONE_FILE);
    if (S_ISDIR(st.st_mode))
        return tree_read_folder(&reader, self->root_fd, path, err);
    if (!is_archive)
        return tree_read_one(&reader, self->root_fd, path, &st, path_name(match) - 1, err);
    if ((r = sources->read_archive(fd, &self->sink, err)) < 0)
        error_prepend(err, "%s", shown);
    return r;
}

int sources_pack(struct sources *sources, int output_fd, struct error *err)
{
    _auto_(packing_free) struct packing self = {.sink.take = take,
                                                .sources = sources,
                                                .root_fd =
                                                    open(sources->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                                .writer.omits_times = sources->omits_times};
    const char *text;
    int r = 0;

    if (self.root_fd < 0)
        return error_errno(err, "open the folder '%s'", sources->root);
    if (sources->patterns.size == 0)
        return error_set(err, -EINVAL, "there is no source to copy");
    for (struct cursor rest = sources->patterns; r == 0 && cursor_string(&rest, &text);)
        r = expand(&self, text, err);
    for (struct cursor rest = buffer_cursor(&self.matches); r == 0 && cursor_string(&rest, &text);)
        r = pack(&self, text, output_fd, err);
    if (r == 0 && self.match_count == 0)
        stream_writer_start(&self.writer, output_fd, STREAM_NOTHING);
    return r ?: stream_writer_finish(&self.writer, err);
}
