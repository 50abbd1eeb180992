/* A description is {version, trees: [{id, size, details}, ...]}, lowest first, with id and details unless it
 * is a tree. */
#include "sandbox/template_transit.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/sandbox.h"
#include "sandbox/tree_parcels.h"
#include "sandbox/tree_records.h"

#define DESCRIPTION_VERSION 1

static json_t *describe_tree(const struct sandbox_template *tree)
{
    json_t *details = json_copy(tree->details);

    if (text_equal(tree->id, BASE_TEMPLATE))
        json_object_set_new(details, "base_digest", json_string(this_server->base_digest));
    return json_pack("{ss sI so}", "id", tree_fleet_id(tree), "size", (json_int_t)tree->size, "details",
                     details);
}

bool tree_is_others_base(const struct sandbox_template *tree)
{
    return json_object_get(tree->details, "base_digest");
}

int template_reserve(struct sandbox_template *from, json_t **ret, struct error *err)
{
    _auto_json_ json_t *trees = json_array();

    for (const struct sandbox_template *tree = template_tree(from); tree; tree = tree->below) {
        if (tree_record_reserve(tree_fleet_id(tree), err) < 0)
            return err->code;
        json_array_insert_new(trees, 0, describe_tree(tree));
    }
    if (ret)
        *ret = json_pack("{si sO ss* sO*}", "version", DESCRIPTION_VERSION, "trees", trees, "id",
                         from->is_tree ? NULL : from->id, "details", from->is_tree ? NULL : from->details);
    return 0;
}

/* The lowest goes first, since it is mostly the largest, and the others' time in the registry starts later.
 */
static int publish_chain(struct sandbox_template *tree, struct error *err)
{
    return (tree->below ? publish_chain(tree->below, err) : 0) ?: tree_publish(tree, err);
}

int template_publish(struct sandbox_template *from, json_t **ret, struct error *err)
{
    if (publish_chain(template_tree(from), err) == 0)
        return template_reserve(from, ret, err);
    error_prepend(err, "cannot push the template %s", template_text(from, "name"));
    return err->code;
}

void description_add_trees(const json_t *description, json_t *set)
{
    const json_t *trees = json_object_get(description, "trees");

    for (size_t i = 0; i < json_array_size(trees); i++)
        json_object_set_new(set, json_get_text(json_array_get(trees, i), "id"), json_true());
}

static bool is_well_formed(const json_t *description)
{
    const json_t *trees = json_object_get(description, "trees");
    char id[SANDBOX_ID_SIZE];

    for (size_t i = 0; i < json_array_size(trees); i++)
        if (!text_copy(id, sizeof id, json_get_text(json_array_get(trees, i), "id")) ||
            strlen(id) != sizeof id - 1 || !id_is_valid(id, sizeof id))
            return false;
    return json_array_size(trees) > 0 && json_array_size(trees) <= TREE_DEPTH_MAX &&
           strlen(json_get_text(description, "id")) < TEMPLATE_ID_SIZE;
}

static struct sandbox_template *find_or_make(const json_t *described, struct sandbox_template *below,
                                             bool is_tree)
{
    const char *id = json_get_text(described, "id");
    struct sandbox_template *self = template_by_fleet_id(id);

    if (self)
        return self;
    self = template_new(id, below, json_deep_copy(json_object_get(described, "details")) ?: json_object());
    self->size = (uint64_t)json_get_integer(described, "size");
    self->is_tree = is_tree;
    self->is_absent = true;
    return self;
}

int template_from_description(const json_t *description, struct sandbox_template **ret, struct error *err)
{
    const json_t *trees = json_object_get(description, "trees");
    _auto_template_ struct sandbox_template *top = NULL;

    if (json_get_integer(description, "version") > DESCRIPTION_VERSION)
        return error_set(err, -EPROTONOSUPPORT,
                         "its template is from a later version of hutch: upgrade this node");
    if (!is_well_formed(description))
        return error_set(err, -EBADMSG, "the description of its template is damaged");
    for (size_t i = 0; i < json_array_size(trees); i++) {
        _auto_template_ struct sandbox_template *below = top;

        top = find_or_make(json_array_get(trees, i), below, true);
    }
    *ret = *json_get_text(description, "id") ? find_or_make(description, top, false) : take_pointer(&top);
    return 0;
}

/* All who need the same template wait for one of these, and share its outcome. */
struct pull {
    struct list link;
    struct sandbox_template *wanted; /* NULL once it has ended */
    unsigned references;
    struct error outcome;
};

static struct list pulls = LIST_INIT(pulls);
static struct waiters pull_ended = WAITERS_INIT(pull_ended);

static void pull_unref(struct pull **pull)
{
    if (--(*pull)->references == 0)
        free(*pull);
}

static int bring(struct sandbox_template *wanted, struct error *err);

static void run_pull(void *argument)
{
    _auto_(pull_unref) struct pull *pull = argument;
    struct sandbox_template *wanted = pull->wanted;
    uint64_t count, size;
    struct error err;
    int r = wanted->below ? bring(wanted->below, &err) : 0;

    /* It may have been here before, and its row and files still be on their way out. */
    templates_await_deletions(&count, &size);
    r = r ?: wanted->is_tree ? tree_pull(wanted, &err) : template_keep(wanted, &err);
    if (r < 0)
        pull->outcome = err;
    wanted->is_absent = r < 0;
    list_remove(&pull->link);
    template_unref(&pull->wanted);
    waiters_wake(&pull_ended);
}

static struct pull *join_or_start(struct sandbox_template *wanted)
{
    list_for_each (struct pull, pull, &pulls, link)
        if (pull->wanted == wanted) {
            pull->references++;
            return pull;
        }

    struct pull *pull = xmalloc(sizeof *pull);
    *pull = (struct pull){.wanted = template_ref(wanted), .references = 2};
    list_append(&pulls, &pull->link);
    fiber_spawn(run_pull, pull);
    return pull;
}

static int bring(struct sandbox_template *wanted, struct error *err)
{
    if (!wanted->is_absent)
        return 0;

    _auto_(pull_unref) struct pull *pull = join_or_start(wanted);
    for (int r; pull->wanted;)
        if ((r = waiters_wait(&pull_ended)) < 0)
            return error_set(err, r, "it is still on its way to this node: try again");
    *err = pull->outcome;
    return err->code;
}

int template_bring(struct sandbox_template *from, struct error *err)
{
    if (bring(from, err) == 0)
        return 0;
    error_prepend(err, "cannot pull the template %s", template_text(from, "name"));
    return err->code;
}
