#include "template/builder.h"

#include "base/memory.h"
#include "template/cache.h"

#include <inttypes.h>

#define NEW_FILES "/new"
#define BELOW "/below"

struct stage stage_copy(const struct stage *stage)
{
    return (struct stage){template_ref(stage->tree), stage->changes ? snapshot_ref(stage->changes) : NULL,
                          json_deep_copy(stage->details), stage->declares_start};
}

void stage_free(struct stage *stage)
{
    template_unref(&stage->tree);
    snapshot_unref(&stage->changes);
    json_decref(take_pointer(&stage->details));
}

const char *stage_identity(const struct stage *stage)
{
    return stage->changes ? stage->changes->id : stage->tree->id;
}

int stage_open_reader(const struct stage *stage, struct aide *ret, struct error *err)
{
    const struct snapshot *changes = stage->changes;
    const struct attachment views[] = {
        attach_view(stage->tree->id, NULL, STAGE_BEFORE),
        attach_view(stage->tree->id, changes ? changes->id : NULL, STAGE_AFTER)};

    if (changes && isolation_is_machine(changes->isolation))
        return aide_start(ret, changes->isolation, stage->tree, views, ARRAY_SIZE(views), err);
    return workshop_start(ret, views, ARRAY_SIZE(views), err);
}

static json_t *place_arguments(void)
{
    const struct build_config *config = &this_server->config.builds;

    return json_pack("[sssoo]", CHORES, "place-layer", NEW_FILES, json_sprintf("%" PRIu64, config->max_size),
                     json_sprintf("%" PRIu64, config->max_files));
}

/* It prints that first. */
static uint64_t read_size(struct run *place)
{
    _auto_buffer_ struct buffer text = {0};
    struct error ignored;
    struct cursor piece;

    while (text.size < KIB && source_next(&place->output, &piece, &ignored) > 0)
        buffer_add_cursor(&text, piece);
    return strtoull(buffer_text(&text), NULL, 10);
}

static int fill(struct sandbox_template *made, const struct stage *stage, struct error *err)
{
    const struct attachment parts[] = {attach_part(made->id, PART_FILES, NEW_FILES),
                                       attach_view(stage->tree->id, NULL, BELOW)};
    _auto_aide_ struct aide reader = {0}, workshop = {0};
    _auto_run_ struct run pack = {0}, place = {0};

    if (stage_open_reader(stage, &reader, err) < 0 ||
        workshop_start(&workshop, parts, ARRAY_SIZE(parts), err) < 0 ||
        run_start_as_root(
            &pack, reader.channel,
            json_pack("[ssss]", CHORES, "pack-changes", made->below ? STAGE_BEFORE : "", STAGE_AFTER),
            err) < 0 ||
        run_start_as_root(&place, workshop.channel, place_arguments(), err) < 0 ||
        run_feed(&place, &pack.output, err) < 0)
        return aide_failed(err);
    made->size = read_size(&place);
    if (run_finish_pipe(&pack, &place, err) < 0)
        return aide_failed(err);
    if (stage->changes &&
        tool_run(&workshop, "scrub", json_pack("{ss ss}", "root", NEW_FILES, "below", BELOW), NULL, NULL,
                 err) < 0)
        return err->code;
    return 0;
}

/* With no `below`, it copies all the stage's files. */
static int become_tree(struct stage *stage, struct sandbox_template *below, struct error *err)
{
    char key[CACHE_KEY_SIZE];
    _auto_template_ struct sandbox_template *made =
        cache_find(cache_key_of(json_pack("[ss]", "tree", stage_identity(stage)), key));

    if (!made && (template_new_tree(below, &made, err) < 0 || fill(made, stage, err) < 0 ||
                  cache_keep(made, key, err) < 0)) {
        error_prepend(err, "cannot save the template's files");
        return err->code;
    }
    snapshot_unref(&stage->changes);
    template_unref(&stage->tree);
    stage->tree = take_pointer(&made);
    return 0;
}

static bool has_room_on_top(const struct sandbox_template *tree)
{
    int depth = 0;

    for (; tree; tree = tree->below)
        depth++;
    return depth < TREE_DEPTH_MAX;
}

int stage_commit(struct stage *stage, struct error *err)
{
    return stage->changes ? become_tree(stage, has_room_on_top(stage->tree) ? stage->tree : NULL, err) : 0;
}

int stage_make_room(struct stage *stage, struct error *err)
{
    return stage->changes || has_room_on_top(stage->tree) ? 0 : become_tree(stage, NULL, err);
}

static bool has_folder(const struct stage *stage, const char *path)
{
    _auto_free_ char *inside = xasprintf(STAGE_AFTER "/%s", path);
    _auto_buffer_ struct buffer encoded = {0};
    _auto_aide_ struct aide reader = {0};
    _auto_call_ struct guest_call call = {0};
    struct error ignored;

    file_request_encode(&encoded, &(struct file_request){.user = "root", .path = inside});
    return stage_open_reader(stage, &reader, &ignored) == 0 &&
           guest_call_open(&call, reader.channel, GUEST_STAT, buffer_cursor(&encoded), &ignored) == 0 &&
           guest_call_await_end(&call, &ignored) == 0;
}

int stage_ensure_workdir(struct builder *builder, struct stage *stage, struct error *err)
{
    const char *workdir = json_get_text(stage->details, "workdir");
    _auto_json_ json_t *action = json_pack("{ss ss}", "kind", "folder", "path", workdir);

    return !*workdir || has_folder(stage, workdir) ? 0 : step_perform(builder, stage, action, NULL, err);
}
