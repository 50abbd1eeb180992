#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "api/e2b/templates.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/travel.h"
#include "template/recipes.h"
#include "template/storage.h"

#include <inttypes.h>
#include <stdio.h>

static json_t *describe(const struct snapshot *snapshot)
{
    return json_pack("{so s[o*] ss sb so}", "snapshotID", snapshot_public_id(snapshot), "names",
                     *snapshot->name ? snapshot_public_id(snapshot) : NULL, "sandboxID", snapshot->sandbox_id,
                     "memory", snapshot->has_memory, "createdAt", json_time(snapshot->created_at_ms));
}

static int read_name(const struct request *request, char ret[SNAPSHOT_NAME_SIZE], struct error *err)
{
    const char *given = "";

    *ret = '\0';
    if (json_field_string(request->body, "name", &given, err) < 0)
        return err->code;
    if (!*given)
        return 0;
    if (!snapshot_name_parse(request->team, given, ret))
        return error_set(err, -EINVAL,
                         "\"%.100s\" cannot name a snapshot: use letters, digits, . - and _, and an optional "
                         ":TAG, of up to %d together",
                         given, SNAPSHOT_NAME_SIZE - 1);

    _auto_snapshot_ struct snapshot *other = snapshot_find(request->team, ret);
    if (other && !text_equal(other->name, ret))
        return error_set(err, -EINVAL, "\"%.100s\" is another snapshot's id: choose another name", given);

    _auto_free_ char *untagged = xmemdup(ret, strcspn(ret, ":"));
    if (!other && (catalog_find(request->team, untagged) || recipe_exists(untagged)))
        return error_set(err, -EINVAL, "\"%.100s\" is a template's name: choose another", given);
    return 0;
}

static int check_count(const struct request *request, const char *name, struct error *err)
{
    _auto_snapshot_ struct snapshot *namesake = *name ? snapshot_find(request->team, name) : NULL;

    if (!namesake && snapshots_of_team(request->team) >= request->server->config.max_snapshots)
        return error_set(err, -EUSERS,
                         "the team has its most snapshots: delete some, or raise snapshot.max_count");
    return 0;
}

/* Others may have taken the last places while this one was being saved. */
static int keep_within_bounds(const struct request *request, struct snapshot *snapshot, struct error *err)
{
    static struct lock counting = LOCK_INIT(counting);
    _auto_lock_ struct lock *turn = lock_take(&counting);

    return check_count(request, snapshot->name, err) ?: storage_admit_snapshot(snapshot, request->sandbox, err) ?: snapshot_keep(snapshot, err);
}

int handle_create_snapshot(struct request *request, struct error *err)
{
    static const char *const known[] = {"name", "memory", NULL};
    _auto_snapshot_ struct snapshot *snapshot = NULL;
    char name[SNAPSHOT_NAME_SIZE];
    bool with_memory = true;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_bool(request->body, "memory", &with_memory, err) < 0 || read_name(request, name, err) < 0)
        return err->code;

    if (check_count(request, name, err) < 0 ||
        sandbox_snapshot(request->sandbox, with_memory, true, &snapshot, err) < 0)
        return err->code;
    text_copy(snapshot->name, sizeof snapshot->name, name);
    if (keep_within_bounds(request, snapshot, err) < 0)
        return err->code;
    buffer_printf(&request->subject, "%s (%s)", *name ? name : snapshot->id,
                  snapshot->has_memory ? "with memory" : "files only");
    return replied(http_reply_json(request->http, 201, describe(snapshot)));
}

/* Without a tag, a name stands for all of its tags. */
static bool has_name(const struct snapshot *snapshot, const char *wanted)
{
    char name[SNAPSHOT_NAME_SIZE];

    if (!snapshot_name_parse(snapshot->team, wanted, name))
        return false;
    if (!strchr(wanted, ':'))
        strchr(name, ':')[1] = '\0';
    return text_after(name, snapshot->id) ||
           (strchr(wanted, ':') ? text_equal(snapshot->name, name) : !!text_after(snapshot->name, name));
}

int handle_list_snapshots(struct request *request, struct error *err)
{
    const char *sandbox_id = query_get(&request->query, "sandboxID") ?: "",
               *name = query_get(&request->query, "name") ?: "";
    int64_t limit, until_ms;

    if (read_page(request, &limit, &until_ms, err) < 0)
        return err->code;

    json_t *page = json_array();
    for (struct list *link = &snapshots; (link = link->previous) != &snapshots;) {
        const struct snapshot *snapshot = container_of(link, struct snapshot, link);

        if (snapshot->is_checkpoint || !text_equal(snapshot->team, request->team) ||
            snapshot->created_at_ms > until_ms ||
            (*sandbox_id && !text_equal(snapshot->sandbox_id, sandbox_id)) ||
            (*name && !has_name(snapshot, name)))
            continue;
        if ((int64_t)json_array_size(page) == limit) {
            set_next_token(request, snapshot->created_at_ms);
            break;
        }
        json_array_append_new(page, describe(snapshot));
    }
    return replied(http_reply_json(request->http, 200, page));
}

int find_snapshot(const struct request *request, const char *name, struct snapshot **ret, struct error *err)
{
    if (!(*ret = snapshot_find(request->team, name)))
        return error_set(err, -ENOENT, "snapshot \"%.200s\" was not found: \"hutch snapshot ls\" lists them",
                         name);
    return 0;
}
