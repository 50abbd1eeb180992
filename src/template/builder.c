#include "template/builder.h"

#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/furnish.h"
#include "sandbox/starter.h"
#include "sandbox/template_transit.h"
#include "template/image_details.h"
#include "template/ready_command.h"
#include "template/recipes.h"
#include "template/storage.h"

#define PROGRESS_ITEMS_MAX 256

static void hear(struct tool_listener *listener, json_t *message)
{
    struct build *build = container_of(listener, struct builder, listener)->build;
    const json_t *progress = json_object_get(message, "progress");
    const char *item = json_get_text(progress, "item"), *line = json_get_text(message, "log");

    if (*line) {
        build_add_output(build, cursor_of_string(line));
        build_add_output(build, (struct cursor){0});
    }
    if (*item && strlen(item) < 200 && json_object_size(build->progress) < PROGRESS_ITEMS_MAX)
        json_object_set_new(build->progress, item,
                            json_pack("{ss sI sI}", "item", item, "done",
                                      (json_int_t)json_get_integer(progress, "done"), "total",
                                      (json_int_t)json_get_integer(progress, "total")));
}

static int plan(struct builder *builder, struct stage *ret, struct error *err)
{
    const char *image = json_get_text(builder->order, "image"),
               *recipe = json_get_text(builder->order, "recipe");

    if (*recipe && recipe_fill_order(builder->team, recipe, builder->order, err) < 0)
        return err->code;
    if (json_object_get(builder->order, "dockerfile"))
        return plan_dockerfile(builder, ret, err);
    if (json_object_get(builder->order, "steps"))
        return plan_e2b(builder, ret, err);
    build_announce(builder->build, "base", "FROM %s", *image ? image : "the uploaded archive");
    return !*image                ? stage_from_archive(builder, ret, err)
           : is_base_image(image) ? stage_from_template(builder, BASE_TEMPLATE, ret, err)
                                  : stage_from_image(builder, image, true, ret, err);
}

/* As the SDKs run a command. An empty one means none. */
static void set_command(json_t *details, const char *name, const char *text)
{
    if (*text)
        json_object_set_new(details, name, json_pack("[ssss]", "/bin/bash", "-l", "-c", text));
    else
        json_object_del(details, name);
}

/* A ready command is for one start command, so an inherited one goes with that. */
static void settle_commands(const json_t *order, const struct stage *stage)
{
    const char *start = json_string_value(json_object_get(order, "startCmd")),
               *ready = json_string_value(json_object_get(order, "readyCmd"));
    json_t *details = stage->details, *labels = json_object_get(details, "labels");

    if (stage->declares_start) {
        _auto_json_ json_t *arguments = json_array();

        json_array_extend(arguments, json_object_get(details, "entrypoint"));
        json_array_extend(arguments, json_object_get(details, "cmd"));
        json_object_del(details, "start");
        json_object_del(details, "ready");
        if (json_array_size(arguments) > 0)
            json_object_set(details, "start", arguments);
    }
    if (json_object_get(labels, READY_LABEL))
        set_command(details, "ready", json_get_text(labels, READY_LABEL));
    json_object_del(labels, READY_LABEL);
    if (start) {
        set_command(details, "start", start);
        json_object_del(details, "ready");
    }
    if (ready) {
        _auto_free_ char *portable = ready_command_adapt(ready);

        set_command(details, "ready", portable);
    }
}

/* A size and its ceiling are inherited together or not at all, or they could admit no sandbox. */
static json_t *merge_limits(json_t *inherited, json_t *asked)
{
    static const char *const pairs[][2] = {{"millicpus", "max_millicpus"}, {"memory", "max_memory"}};
    json_t *limits = json_copy(inherited) ?: json_object();

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        if (json_object_get(asked, pairs[i][0]) || json_object_get(asked, pairs[i][1])) {
            json_object_del(limits, pairs[i][0]);
            json_object_del(limits, pairs[i][1]);
        }
    }
    json_object_update(limits, asked);
    return limits;
}

static void settle_details(const struct builder *builder, const struct stage *stage)
{
    const struct build *build = builder->build;
    json_t *limits =
        merge_limits(json_object_get(stage->details, "limits"), json_object_get(build->record, "limits"));

    json_object_update_new(stage->details, json_pack("{ss ss so}", "templateID", build->template_id, "name",
                                                     json_get_text(build->record, "name"), "limits", limits));
    json_object_del(stage->details, "args");
    if (text_equal(build->template_id, BASE_TEMPLATE))
        json_object_set_new(stage->details, "fallback_user", json_string("user"));
    settle_commands(builder->order, stage);
}

static int warm_up(struct builder *builder, struct sandbox_template *version, struct error *err)
{
    enum isolation isolation = default_local_tier(this_server);
    _auto_snapshot_ struct snapshot *image = NULL;

    if (template_furnish(version, isolation, err) < 0)
        return err->code;
    if (!template_has_start(version))
        return 0;
    build_announce(builder->build, "finalize", "running the start command until it is ready");
    buffer_truncate(builder->last_output, 0);

    int r = warm_image_get(version, isolation, &image, builder->last_output, err);
    build_add_output(builder->build, buffer_cursor(builder->last_output));
    build_add_output(builder->build, (struct cursor){0});
    if (r < 0)
        return r;
    buffer_truncate(builder->last_output, 0);
    if (!image)
        build_say(builder->build, LOG_LEVEL_WARN,
                  "its memory could not be saved, so each sandbox runs the start command anew: the server's "
                  "log says why");
    return 0;
}

/* What the quota would refuse is not pushed. */
static int share_with_fleet(struct builder *builder, struct sandbox_template *version, struct error *err)
{
    if (!fleet_is_member())
        return 0;
    build_announce(builder->build, "finalize", "pushing the template to the fleet's registry");
    return storage_admit_template(builder->team, version, err) ?: template_publish(version, NULL, err);
}

/* Until the tags move, the version before stays in use. */
static int publish(struct builder *builder, const struct stage *stage, struct error *err)
{
    struct build *build = builder->build;
    _auto_template_ struct sandbox_template *version =
        template_new(build->id, stage->tree, json_incref(stage->details));
    const json_t *pool = json_object_get(builder->order, "pool");

    version->offers++;

    int r = template_keep(version, err) ?: warm_up(builder, version, err) ?: share_with_fleet(builder, version, err);
    if (r == 0 && build->cancelled_because)
        r = error_set(err, -ECANCELED, "the build was cancelled");
    r = r ?: storage_admit_template(builder->team, version, err) ?: catalog_assign(build->template_id, json_object_get(build->record, "tags"), version,
                              pool ? json_integer_value(pool) : -1, err);
    version->offers--;
    if (r < 0) {
        warm_images_sweep();
        return r;
    }
    json_object_set_new(build->record, "digest", json_string(template_text(version, "digest")));
    build_announce(build, "finalize", "done");
    return 0;
}

static void builder_free(struct builder *builder)
{
    aide_stop(&builder->uploads);
    json_decref(builder->unpacked);
}

int builder_run(struct build *build, struct buffer *ret_output, struct error *err)
{
    _auto_(builder_free) struct builder builder = {.build = build,
                                                   .order = build->order,
                                                   .team = json_get_text(build->record, "team"),
                                                   .listener = {hear},
                                                   .last_output = ret_output,
                                                   .ignores_cache =
                                                       json_is_true(json_object_get(build->order, "force")),
                                                   .unpacked = json_object()};
    _auto_stage_ struct stage stage = {0};

    if (plan(&builder, &stage, err) < 0)
        return err->code;
    aide_stop(&builder.uploads);
    build_announce(build, "finalize", "saving the template");
    /* A tree is quicker to look into than a microVM's changes, and seldom needs the second commit. */
    if (stage_commit(&stage, err) < 0 || stage_ensure_workdir(&builder, &stage, err) < 0 ||
        stage_commit(&stage, err) < 0)
        return err->code;
    settle_details(&builder, &stage);
    return publish(&builder, &stage, err);
}
