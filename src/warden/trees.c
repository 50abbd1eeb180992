#include "warden/trees.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/stage.h"

#include <fcntl.h>
#include <sys/stat.h>

#define WORKSHOP "templates/" WORKSHOP_TEMPLATE
#define BELOW ".below"

static const char *const suffixes[PART_COUNT] = {"", ".site", ".gvisor", ".vm", ".store"};

static int make_folder(int folder_fd, const char *path)
{
    return mkdirat(folder_fd, path, 0755) < 0 && errno != EEXIST ? -1 : 0;
}

int workshop_equip(const struct site *site, struct error *err)
{
    static const char *const folders[] = {"dev", "proc", "sys", "tmp", "usr"};
    static const char *const links[] = {"usr/bin", "usr/sbin", "usr/lib", "usr/lib64"};

    if (make_folder(site->state.fd, WORKSHOP) < 0 || make_folder(site->state.fd, WORKSHOP ".site") < 0)
        return error_errno(err, "make %s/" WORKSHOP, site->state.path);

    _auto_close_ int root = openat(site->state.fd, WORKSHOP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = root < 0 ? -errno : state_file_refresh(root, &IMAGES_PROGRAM[1], embedded_images_program(), 0555);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(folders); i++)
        r = make_folder(root, folders[i]) < 0 ? -errno : 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(links); i++)
        r = symlinkat(links[i], root, text_after(links[i], "usr/")) < 0 && errno != EEXIST ? -errno : 0;
    return r < 0 ? error_system(err, r, "fill %s/" WORKSHOP, site->state.path) : 0;
}

static char *path_of(const char *id, const char *suffix)
{
    return xasprintf(STAGE_TEMPLATES "/%s%s", id, suffix);
}

int tree_create(const char *id, const char *below, struct error *err)
{
    _auto_free_ char *files = path_of(id, ""), *link = path_of(id, BELOW);

    if (mkdir(files, 0755) < 0 || (*below && symlink(below, link) < 0))
        return error_errno(err, "make the tree %s", id);
    return 0;
}

int trees_sync(struct error *err)
{
    _auto_close_ int folder = open(STAGE_TEMPLATES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return folder < 0 || syncfs(folder) < 0 ? error_errno(err, "write the templates to disk") : 0;
}

/* The files go last, since they are what is listed. */
int tree_delete(const char *id, struct error *err)
{
    _auto_free_ char *link = path_of(id, BELOW);

    unlink(link);
    for (int part = PART_MACHINE; part >= PART_FILES; part--) {
        _auto_free_ char *path = path_of(id, suffixes[part]);

        if (rmdir(path) < 0 && errno != ENOENT)
            return error_errno(err, "delete %s", path + 1);
    }
    return 0;
}

int trees_list(struct buffer *out, struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(AT_FDCWD, STAGE_TEMPLATES);

    if (!folder)
        return error_errno(err, "list the templates");
    for (struct dirent *entry; (entry = folder_next(folder));)
        if (strlen(entry->d_name) == SANDBOX_ID_SIZE - 1 && id_is_valid(entry->d_name, SANDBOX_ID_SIZE))
            buffer_add_string(out, entry->d_name);
    return 0;
}

char *tree_part(const char *id, enum part part)
{
    _auto_free_ char *path = path_of(id, suffixes[part]);

    return part != PART_FILES && make_folder(AT_FDCWD, path) < 0 ? NULL
                                                                 : xasprintf("%s%s", id, suffixes[part]);
}

void tree_add_layers(const char *id, const char *folder, struct buffer *out)
{
    char below[SANDBOX_ID_SIZE];

    for (int depth = 0; depth < TREE_DEPTH_MAX; depth++, id = below) {
        _auto_free_ char *link = path_of(id, BELOW);

        buffer_printf(out, "%s%s/%s", depth > 0 ? ":" : "", folder, id);
        memset(below, 0, sizeof below);
        if (readlink(link, below, sizeof below - 1) < 0)
            return;
    }
}
