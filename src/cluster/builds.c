/* A build runs on its team's own node, where its uploads are, unless it starts from another's snapshot. */
#include "cluster/handlers.h"
#include "template/dockerfile/dockerfile.h"

#define IMAGES_LOOKED_UP_MAX 32

/* A node that lacks the snapshot would take its name for an image's. */
static int find_origin(const struct call *call, const json_t *order, struct node *home, struct node **ret,
                       struct error *err)
{
    _auto_(dockerfile_free) struct dockerfile file = {0};
    struct error left_to_the_node;
    json_t *args = NULL;

    *ret = NULL;
    if (json_field_string_map(order, "args", &args, &left_to_the_node) < 0 ||
        dockerfile_parse(cursor_of_string(json_get_text(order, "dockerfile")), args,
                         json_get_text(order, "target"), &file, &left_to_the_node) < 0)
        return 0;
    for (size_t i = 0; i < MIN_OF(json_array_size(file.images), (size_t)IMAGES_LOOKED_UP_MAX); i++) {
        const char *name = json_string_value(json_array_get(file.images, i));
        struct node *silent, *holder = find_holder(call->team, "snapshot", name, &silent);
        const struct node *bound = *ret ?: file.uses_context ? home : NULL;

        if (holder && bound && holder != bound)
            return error_set(
                err, -ESTALE,
                "snapshot \"%.100s\" is on node %.64s, and this build's other files on node %.64s: "
                "first build a template from that snapshot alone",
                name, holder->name, bound->name);
        *ret = holder ?: *ret;
    }
    return 0;
}

int route_build_order(struct call *call, struct error *err)
{
    _auto_json_ json_t *order = NULL;
    struct node *origin = NULL;
    struct error ignored;

    if (call_find_team(call, err) < 0 || (*call->team && call_read_body(call, BUILD_ORDER_SIZE_MAX, err) < 0))
        return err->code;

    _auto_choice_ struct choice home = choice_of_home(call->team);
    if (*call->team && home.count > 0 && json_parse(buffer_cursor(&call->body), &order, &ignored) == 0 &&
        find_origin(call, order, home.items[0].node, &origin, err) < 0)
        return err->code;
    return origin ? call_relay(call, origin, 0, err) : call_relay_home(call, err);
}

int route_to_build(struct call *call, struct error *err)
{
    const char *id = buffer_text(call->item.size > 0 ? &call->item : &call->name);

    if (call_find_team(call, err) < 0)
        return err->code;

    _auto_choice_ struct choice home = choice_of_home(call->team);
    if (!*call->team || home.count == 0)
        return call_relay_home(call, err);

    int r = call_relay(call, home.items[0].node, SETBACK_NOT_FOUND, err);
    if (!(call->setback & (SETBACK_NOT_FOUND | SETBACK_UNREACHED)))
        return r;

    struct node *silent, *holder = find_holder(call->team, "build", id, &silent);
    return holder   ? call_relay(call, holder, 0, err)
           : silent ? may_be_on_node("build", id, silent, err)
                    : call_relay_home(call, err);
}
