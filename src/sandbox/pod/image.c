/* A template as an image that kubelets can pull. It is pushed at its first use after each start. */
#include "sandbox/pod/private.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/parcel.h"

#define FILES "/files"
/* The SDKs give up on a request after a minute. */
#define AWAIT_MS 40000

struct push {
    struct list link;
    struct sandbox_template *tree;
    char team[TEAM_SIZE];
    unsigned users;
    bool is_over;
    struct waiters ended;
    struct error failure;
};

static struct list pushes = LIST_INIT(pushes);
/* By the tree's id. */
static json_t *images;

static int push_tree(const struct sandbox_template *tree, const char *team, struct error *err)
{
    const bool is_base = text_equal(tree->id, BASE_TEMPLATE);
    const struct attachment parts[] = {attach_store(is_base ? HIDDEN_TEAM : team),
                                       attach_view(tree->id, NULL, FILES)};
    _auto_aide_ struct aide workshop = {0};
    _auto_json_ json_t *result = NULL;
    char key[CACHE_KEY_SIZE], tag[CACHE_KEY_SIZE];

    cache_key_of(json_pack("[ss]", tree->id, is_base ? this_server->base_digest : ""), key);
    /* Registries collect what has no tag, and each node has a site of its own. */
    cache_key_of(json_pack("[ss]", key, this_server->config.cluster.node), tag);
    if (workshop_start(&workshop, parts, ARRAY_SIZE(parts), err) < 0 ||
        workshop_connect(&workshop, "", err) < 0 ||
        registry_run(&workshop, "push-image", "pods",
                     json_pack("{ss ss ss ss ss}", "tree", FILES, "site", "/site", "scratch", WORKSHOP_STORE,
                               "key", key, "tag", tag),
                     &result, err) < 0)
        return err->code;
    if (!digest_is_valid(json_get_text(result, "name")))
        return guest_talks_nonsense(err);
    json_object_set_new(
        images, tree->id,
        json_sprintf("%s/pods@%s", this_server->config.cluster.registry, json_get_text(result, "name")));
    return 0;
}

static void push_leave(struct push **pointer)
{
    struct push *push = take_pointer(pointer);

    if (!push || --push->users > 0)
        return;
    template_unref(&push->tree);
    free(push);
}

/* It goes on when the create that began it has given up. */
static void run_push(void *argument)
{
    _auto_(push_leave) struct push *push = argument;
    struct error err;

    if (push_tree(push->tree, push->team, &err) < 0) {
        log_error("cannot push a template for the pod tier: %s", err.message);
        push->failure = err;
    }
    list_remove(&push->link);
    push->is_over = true;
    waiters_wake(&push->ended);
}

static struct push *push_join(struct sandbox_template *tree, const char *team)
{
    list_for_each (struct push, push, &pushes, link) {
        if (push->tree == tree) {
            push->users++;
            return push;
        }
    }

    struct push *push = xmalloc(sizeof *push);
    *push = (struct push){.tree = template_ref(tree), .users = 2};
    text_copy(push->team, sizeof push->team, team);
    waiters_init(&push->ended);
    list_append(&pushes, &push->link);
    fiber_spawn(run_push, push);
    return push;
}

int pod_image_get(struct sandbox_template *from, const char *team, json_t **ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(AWAIT_MS);
    struct sandbox_template *tree = template_tree(from);

    images = images ?: json_object();
    while (!(*ret = json_incref(json_object_get(images, tree->id)))) {
        _auto_(push_leave) struct push *push = push_join(tree, team);

        /* Not a 503, which the SDKs would repeat until their own timeout, and never show. */
        while (!push->is_over)
            if (waiters_wait(&push->ended) < 0)
                return error_set(err, -ESTALE,
                                 "its template is still being pushed to the registry: try again soon");
        if (push->failure.code < 0)
            return error_set(err, -ESTALE, "cannot push its template: %.470s", push->failure.message);
    }
    return 0;
}

void pod_image_forget(struct sandbox_template *from)
{
    json_object_del(images, template_tree(from)->id);
}
