#include "sandbox/survey_trees.h"

#include "audit/change_list.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/shares.h"
#include "wire/share.h"

#include <stdio.h>

#define BEFORE "/mnt/before"
#define AFTER "/mnt/%zu"
#define ONE_SURVEY_MS 30000

int survey_trees_mount(struct aide *aide, const struct snapshot *const *files, size_t count,
                       struct error *err)
{
    struct attachment trees[SURVEY_TREES_MAX + 1] = {0};

    for (size_t i = 0; i < count; i++) {
        trees[i].kind = ATTACH_SNAPSHOT;
        text_copy(trees[i].id, sizeof trees[i].id, files[i]->id);
        snprintf(trees[i].path, sizeof trees[i].path, AFTER, i);
    }
    trees[count] = (struct attachment){.kind = ATTACH_TEMPLATE, .path = BEFORE};
    for (size_t i = 0; i <= count; i++)
        text_copy(trees[i].tree, sizeof trees[i].tree, template_tree(files[0]->from)->id);
    return aide_start(aide, files[0]->isolation, files[0]->from, trees, count + 1, err);
}

/* `place` is where those trees were in the sandbox, without a last slash. */
static int compare(const struct aide *aide, size_t number, const char *place, const struct snapshot *files,
                   struct change_list *list, struct error *err)
{
    _auto_buffer_ struct buffer trees = {0};
    _auto_call_ struct guest_call call = {0};
    struct difference difference;
    struct guest_message message;

    buffer_printf_string(&trees, BEFORE "%c" AFTER "%c" BEFORE, 0, number, 0);

    int r = guest_call_open(&call, aide->channel, GUEST_COMPARE, buffer_cursor(&trees), err);
    while (r >= 0 && (r = guest_call_receive(&call, &message, err)) > 0) {
        if (message.kind != DATA_DIFFERENCE || !difference_decode(message.payload, &difference))
            return guest_talks_nonsense(err);

        _auto_free_ char *path = xasprintf("%s%s", place, difference.path);
        difference.path = path;
        if (difference.mode_before || !leads_to_mount(&files->options, path))
            change_list_add(list, &difference);
    }
    return r;
}

static int compare_share(const json_t *share, const struct snapshot *files, struct change_list *list,
                         struct error *err)
{
    struct attachment views[] = {share_attachment(share), share_attachment(share)};
    _auto_(aide_stop) struct aide aide = {0};

    views[0].kind = views[1].kind = ATTACH_SHARE_VIEW;
    text_copy(views[0].path, sizeof views[0].path, BEFORE);
    snprintf(views[1].path, sizeof views[1].path, AFTER, (size_t)0);
    text_copy(views[1].snapshot, sizeof views[1].snapshot, files->id);
    return aide_start(&aide, files->isolation, files->from, views, ARRAY_SIZE(views), err)
               ?: compare(&aide, 0, json_get_text(share, "path"), files, list, err);
}

int survey_trees_read(const struct aide *aide, size_t number, const struct snapshot *files, json_t *data,
                      struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(ONE_SURVEY_MS);
    struct change_list list = change_list_begin(data, this_server->config.audit.changed_paths);
    int r = compare(aide, number, "", files, &list, err);

    for (size_t i = 0; i < json_array_size(files->options.shares) && r == 0; i++)
        if (share_mode_of(json_array_get(files->options.shares, i)) == SHARE_COPY_ON_WRITE)
            r = compare_share(json_array_get(files->options.shares, i), files, &list, err);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "there are more: the reading was stopped after %d s", ONE_SURVEY_MS / 1000);
    return r == -ESANDBOXGONE ? error_set(err, -EIO, "the helper sandbox that read the files ended") : r;
}
