#include "api/native/sides.h"

#include "api/e2b/handlers.h"
#include "base/text.h"
#include "sandbox/shares.h"
#include "sandbox/teams.h"
#include "sandbox/travel.h"

int sides_take(struct sides *sides, struct request *request, const char *snapshot_name, struct error *err)
{
    http_cancel_on_hangup(request->http);
    if (team_await_helper(team_find(request->team), &sides->helped, err) < 0 ||
        (*snapshot_name &&
         (find_snapshot(request, snapshot_name, &sides->before, err) < 0 ||
          check_files_fit(sides->before, request->sandbox->isolation, UINT64_MAX, err) < 0)) ||
        sandbox_snapshot(request->sandbox, false, false, &sides->now, err) < 0)
        return err->code;
    if (sides->before && template_tree(sides->before->from) != template_tree(sides->now->from))
        return error_set(err, -EINVAL,
                         "the snapshot is of another template than the sandbox: name one of the same");
    return 0;
}

static const json_t *find_mount(const json_t *mounts, const char *path)
{
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (path_is_within(path, json_get_text(json_array_get(mounts, i), "path")))
            return json_array_get(mounts, i);
    return NULL;
}

const json_t *sides_find_share(const struct sandbox *sandbox, const char *path)
{
    const json_t *share = find_mount(sandbox->options.shares, path);

    return share_mode_of(share) == SHARE_COPY_ON_WRITE ? share : NULL;
}

int sides_check_path(const struct sandbox *sandbox, const char *path, struct error *err)
{
    if (sides_find_share(sandbox, path) ||
        (!find_mount(sandbox->options.shares, path) && !find_mount(sandbox->options.volumes, path)))
        return 0;
    return error_set(err, -EINVAL,
                     "%.200s is in a volume, or in a folder that is shared read-only or in place, and a diff "
                     "covers neither: look at that itself",
                     path);
}

static struct attachment describe_tree(const struct sides *sides, const json_t *share,
                                       const struct snapshot *snapshot, const char *path)
{
    struct attachment tree = {.kind = snapshot ? ATTACH_SNAPSHOT : ATTACH_TEMPLATE};

    if (share) {
        tree = share_attachment(share);
        tree.kind = ATTACH_SHARE_VIEW;
        tree.is_bare = sides->folder_is_missing;
        text_copy(tree.snapshot, sizeof tree.snapshot, snapshot ? snapshot->id : "");
    } else {
        text_copy(tree.id, sizeof tree.id, snapshot ? snapshot->id : "");
        text_copy(tree.tree, sizeof tree.tree, template_tree(sides->now->from)->id);
    }
    text_copy(tree.path, sizeof tree.path, path);
    return tree;
}

static int start_aide(struct sides *sides, const json_t *share, struct error *err)
{
    const struct attachment trees[] = {describe_tree(sides, share, sides->before, BEFORE),
                                       describe_tree(sides, share, sides->now, AFTER),
                                       describe_tree(sides, share, NULL, BEGINNING)};

    aide_stop(&sides->aide);
    return aide_start(&sides->aide, sides->now->isolation, sides->now->from, trees, ARRAY_SIZE(trees), err);
}

int sides_mount(struct sides *sides, const json_t *share, struct error *err)
{
    sides->folder_is_missing = false;

    int r = start_aide(sides, share, err);
    /* What the sandbox wrote does not depend on the folder. */
    if (r == -ESTALE && share) {
        sides->folder_is_missing = true;
        r = start_aide(sides, share, err);
    }
    return r;
}

void sides_free(struct sides *sides)
{
    aide_stop(&sides->aide);
    team_end_helper(&sides->helped);
    snapshot_unref(&sides->before);
    snapshot_unref(&sides->now);
}
