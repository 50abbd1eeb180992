/* Takes out of a build's changes what its steps have copied from the site. */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/site/marks.h"
#include "images/site/site.h"
#include "images/site/sources.h"
#include "images/site/view.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#define USUAL_SITE "/site"

struct scrub {
    int root, below;
    struct buffer pip, npm, hostname;
    json_t *originals; /* of apt's mirrors */
    json_t *links;     /* the paths of those to our roots, as keys */
};

static void scrub_free(struct scrub *scrub)
{
    close_fd(&scrub->root);
    close_fd(&scrub->below);
    buffer_free(&scrub->pip);
    buffer_free(&scrub->npm);
    buffer_free(&scrub->hostname);
    json_decref(scrub->originals);
    json_decref(scrub->links);
}

/* `patterns` ends with NULL. */
static bool matches(const char *path, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, path, 0) == 0)
            return true;
    return false;
}

#define MATCHES(path, ...) matches(path, (const char *const[]){__VA_ARGS__, NULL})

/* Marks are lost when a tool writes a file anew, and then only the site itself tells what is ours. */
static void recall_site(struct scrub *scrub, const char *folder)
{
    _auto_close_ int site = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _auto_json_ json_t *paths = sources_list(scrub->below);
    _auto_buffer_ struct buffer mirrors = {0};
    json_t *path;
    size_t i;

    if (site < 0)
        return;
    view_read(site, "pip.conf", &scrub->pip);
    view_read(site, "npmrc", &scrub->npm);
    view_read(site, "hostname", &scrub->hostname);
    view_read(site, "apt-mirrors", &mirrors);
    json_array_foreach (paths, i, path) {
        _auto_buffer_ struct buffer own = {0}, redirected = {0};

        view_read(scrub->below, json_string_value(path), &own);
        sources_redirect(buffer_cursor(&own), buffer_cursor(&mirrors), scrub->originals, &redirected);
    }
}

static bool is_missing_below(const struct scrub *scrub, const char *path)
{
    struct stat status;

    return view_stat(scrub->below, path, &status) == -ENOENT;
}

/* Whether the site would have had its own file there. Under Docker, those are mounts and so never kept. */
static bool is_place_of(const struct scrub *scrub, const char *path, const char *usual)
{
    _auto_free_ char *place = view_resolve(scrub->below, usual, true);

    return text_equal(path, usual) || (place && text_equal(path, place));
}

/* From the end of the path upwards, for as long as they are empty and the template has none. */
static void remove_folders(const struct scrub *scrub, const char *path)
{
    _auto_free_ char *folder = xstrdup(path);
    struct stat status;

    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (view_stat(scrub->root, folder, &status) == 0 && is_missing_below(scrub, folder))
            unlinkat(scrub->root, folder, AT_REMOVEDIR);
    }
}

static int remove_entry(const struct scrub *scrub, const char *path, struct error *err)
{
    if (unlinkat(scrub->root, path, 0) < 0)
        return error_errno(err, "take /%s out of the template", path);
    remove_folders(scrub, path);
    return 0;
}

/* In place, so that its owner, attributes and other names stay. */
static int rewrite(const struct scrub *scrub, const char *path, const struct stat *status,
                   struct cursor content, struct error *err)
{
    _auto_close_ int fd = view_open_exactly(scrub->root, path, O_WRONLY | O_TRUNC);
    int r = fd < 0 ? fd : fd_write_all(fd, content.data, content.size);

    if (r == 0 && futimens(fd, (struct timespec[]){status->st_atim, status->st_mtim}) < 0)
        r = -errno;
    return r < 0 ? error_system(err, r, "take this host's settings out of /%s", path) : 0;
}

/* Returns whether anything was ours. */
static bool strip(struct scrub *scrub, const char *path, struct cursor text, struct buffer *out)
{
    if (text_equal(path, "etc/hostname"))
        return text.size > 0 && cursor_equals(text, buffer_text(&scrub->hostname));
    if (MATCHES(path, "etc/pip.conf*", SITE_SPARE_PIP_PATH "*"))
        return marks_strip_settings(text, buffer_cursor(&scrub->pip), out);
    if (MATCHES(path, "etc/npmrc*", "usr/*etc/npmrc*"))
        return marks_strip_settings(text, buffer_cursor(&scrub->npm), out);
    if (!text_holds(text, MARK_BEGIN))
        return (MATCHES(path, "etc/apt/sources.list*") || text_holds(text, MARK_PREFIX)) &&
               sources_restore(text, scrub->originals, out);
    if (!marks_strip(text, out))
        return false;
    if (is_place_of(scrub, path, "etc/resolv.conf") || is_place_of(scrub, path, "etc/hosts"))
        buffer_truncate(out, 0);
    return true;
}

/* Reading all that a build has written would take as long again. */
static bool could_be_copy(const char *path)
{
    return MATCHES(path, "etc/*", "*/etc/*", "*.crt", "*.pem", "*.conf", "*.list", "*.sources", "*npmrc");
}

static int scrub_file(struct scrub *scrub, const char *path, const struct stat *status, struct error *err)
{
    _auto_buffer_ struct buffer text = {0}, stripped = {0};

    /* A text holds no NUL. */
    if (!could_be_copy(path) || !view_read(scrub->root, path, &text) ||
        strlen(buffer_text(&text)) != text.size || !strip(scrub, path, buffer_cursor(&text), &stripped))
        return 0;
    if (rewrite(scrub, path, status, buffer_cursor(&stripped), err) < 0)
        return err->code;
    return stripped.size == 0 ? remove_entry(scrub, path, err) : 0;
}

/* update-ca-certificates links to our file, and from a hash to that link. */
static int scrub_link(struct scrub *scrub, const char *path, struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(scrub->root, path, target, sizeof target - 1);
    const char *slash = strrchr(path, '/');

    target[MAX_OF(length, 0)] = '\0';

    _auto_free_ char *neighbour = xasprintf("%.*s%s", slash ? (int)(slash - path) + 1 : 0, path, target);
    if (!MATCHES(target, "*/" SITE_ROOTS_PATH) && !json_object_get(scrub->links, neighbour))
        return 0;
    json_object_set_new_nocheck(scrub->links, path, json_true());
    return remove_entry(scrub, path, err);
}

static int scrub_entry(struct scrub *scrub, const char *path, const struct stat *status, struct error *err)
{
    if (S_ISREG(status->st_mode))
        return scrub_file(scrub, path, status, err);
    if (S_ISLNK(status->st_mode))
        return scrub_link(scrub, path, err);
    /* The deletion of a file that only the site had. */
    if (S_ISCHR(status->st_mode) && status->st_rdev == 0 && is_missing_below(scrub, path))
        return remove_entry(scrub, path, err);
    return 0;
}

/* What can be judged only once all the sources and links have been seen. */
static int scrub_derived(struct scrub *scrub, const char *path, const struct stat *status, struct error *err)
{
    if (S_ISLNK(status->st_mode))
        return json_object_size(scrub->links) > 0 ? scrub_link(scrub, path, err) : 0;
    if (S_ISREG(status->st_mode) && json_object_size(scrub->originals) > 0 &&
        (MATCHES(path, "var/cache/apt/*pkgcache.bin") ||
         (text_after(path, "var/lib/apt/lists/") &&
          sources_own_list(scrub->originals, strrchr(path, '/') + 1))))
        return remove_entry(scrub, path, err);
    return 0;
}

static int visit_all(struct scrub *scrub, const char *folder,
                     int (*visit)(struct scrub *, const char *, const struct stat *, struct error *),
                     struct error *err)
{
    _auto_(view_walk_end) struct view_walk walk = {0};
    int r = view_walk_start(&walk, folder, err);
    const char *path;

    for (FTSENT *entry; r == 0 && (entry = view_walk_next(&walk, &path));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL || entry->fts_info == FTS_DEFAULT)
            r = visit(scrub, path, entry->fts_statp, err);
    return r;
}

int site_scrub(const json_t *order, json_t *result, struct error *err)
{
    static const char *const site_paths[] = {
        "dev/",           "proc/", "sys/", ".hutch/", SITE_ROOTS_PATH, SITE_BUNDLE_PATH, SITE_SPARE_PIP_PATH,
        SITE_USR_NPM_PATH};
    const char *root = order_text(order, "root"), *site = order_text(order, "site");
    _auto_(scrub_free) struct scrub scrub = {
        .root = -1, .below = -1, .originals = json_object(), .links = json_object()};

    if ((scrub.root = view_open(root, err)) < 0 ||
        (scrub.below = view_open(order_text(order, "below"), err)) < 0)
        return err->code;
    recall_site(&scrub, *site ? site : USUAL_SITE);
    if (visit_all(&scrub, root, scrub_entry, err) < 0 || visit_all(&scrub, root, scrub_derived, err) < 0)
        return err->code;
    for (size_t i = 0; i < ARRAY_SIZE(site_paths); i++) {
        _auto_free_ char *place = view_resolve(scrub.below, site_paths[i], true);

        remove_folders(&scrub, site_paths[i]);
        remove_folders(&scrub, place ?: "");
    }
    return 0;
}
