#include "template/builder.h"

#include "base/memory.h"
#include "template/dockerfile/dockerfile.h"

#include <stdio.h>

struct plan {
    struct builder *builder;
    struct dockerfile file;
    struct stage *stages;
    size_t number; /* of the step under way */
};

static void plan_free(struct plan *plan)
{
    for (size_t i = 0; plan->stages && i < plan->file.count; i++)
        stage_free(&plan->stages[i]);
    free(plan->stages);
    dockerfile_free(&plan->file);
}

static void announce(struct plan *plan, const char *text)
{
    char step[16];

    snprintf(step, sizeof step, "%u", (unsigned)++plan->number);
    build_announce(plan->builder->build, step, "step %s/%zu: %s", step, plan->file.step_count, text);
}

static int step_failed(const struct plan *plan, int64_t line, const char *text, struct error *err)
{
    error_prepend(err, "step %zu failed (line %lld: %.100s)", plan->number, (long long)line, text);
    return err->code;
}

static int begin_stage(struct plan *plan, const struct dockerfile_stage *written, struct stage *ret,
                       struct error *err)
{
    if (written->from_stage >= 0) {
        *ret = stage_copy(&plan->stages[written->from_stage]);
        return 0;
    }
    if (stage_from_name(plan->builder, written->from, ret, err) < 0)
        return err->code;
    if (json_object_get(ret->details, "on_build"))
        return error_set(
            err, -EINVAL,
            "the image has ONBUILD instructions, which are not supported: start from one without");
    return 0;
}

static int perform(struct plan *plan, struct stage *stage, json_t *action, struct error *err)
{
    const json_t *from = json_object_get(action, "from");
    _auto_stage_ struct stage named = {0};

    if (json_is_string(from) && stage_from_name(plan->builder, json_string_value(from), &named, err) < 0)
        return err->code;
    json_object_set(action, "upload", json_object_get(plan->builder->order, "context"));
    return step_perform(plan->builder, stage, action,
                        json_is_integer(from) ? &plan->stages[json_integer_value(from)]
                        : from                ? &named
                                              : NULL,
                        err);
}

static int read_actions(const struct plan *plan, size_t index, json_t **ret, struct error *err)
{
    struct stage *stage = &plan->stages[index];
    /* An instruction replaces these, even with the same words. */
    _auto_json_ json_t *cmd = json_incref(json_object_get(stage->details, "cmd")),
                       *entrypoint = json_incref(json_object_get(stage->details, "entrypoint"));
    int r = dockerfile_actions(&plan->file, index, stage->details, ret, err);

    stage->declares_start |= cmd != json_object_get(stage->details, "cmd") ||
                             entrypoint != json_object_get(stage->details, "entrypoint");
    return r;
}

static int build_stage(struct plan *plan, size_t index, struct error *err)
{
    const struct dockerfile_stage *written = &plan->file.stages[index];
    _auto_json_ json_t *actions = NULL;
    json_t *action;
    size_t i;

    announce(plan, written->text);
    if (begin_stage(plan, written, &plan->stages[index], err) < 0)
        return step_failed(plan, written->line, written->text, err);
    if (read_actions(plan, index, &actions, err) < 0)
        return err->code;
    json_array_foreach (actions, i, action) {
        announce(plan, json_get_text(action, "text"));
        if (perform(plan, &plan->stages[index], action, err) < 0)
            return step_failed(plan, json_get_integer(action, "line"), json_get_text(action, "text"), err);
    }
    return 0;
}

int plan_dockerfile(struct builder *builder, struct stage *ret, struct error *err)
{
    const json_t *order = builder->order;
    _auto_(plan_free) struct plan plan = {.builder = builder};

    if (dockerfile_parse(cursor_of_string(json_get_text(order, "dockerfile")), json_object_get(order, "args"),
                         json_get_text(order, "target"), &plan.file, err) < 0)
        return err->code;
    plan.stages = xcalloc(plan.file.count, sizeof *plan.stages);
    for (size_t i = 0; i < plan.file.count; i++)
        if (plan.file.stages[i].is_needed && build_stage(&plan, i, err) < 0)
            return err->code;
    *ret = stage_copy(&plan.stages[plan.file.target]);
    return 0;
}
