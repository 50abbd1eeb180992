#include "sandbox/shares.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/aide.h"
#include "sandbox/body.h"
#include "sandbox/run.h"
#include "wire/share.h"

#define TEMPLATE "/mnt"
#define LOOK_UP_MS 10000
#define OWNERS_KEPT 256

/* How many options hold each share, by its id. */
static json_t *holds;

static int64_t count_holds(const char *id, int change)
{
    int64_t count = json_get_integer(holds, id) + change;

    holds = holds ?: json_object();
    if (count > 0)
        json_object_set_new(holds, id, json_integer(count));
    else
        json_object_del(holds, id);
    return count;
}

static void delete_share(void *argument)
{
    _auto_free_ char *id = argument;
    struct error err;

    if (warden_ask(WARDEN_DELETE_SHARE, id, &err) < 0)
        log_error("%s", err.message);
}

json_t *shares_hold(json_t *shares)
{
    for (size_t i = 0; i < json_array_size(shares); i++)
        count_holds(json_get_text(json_array_get(shares, i), "id"), 1);
    return json_incref(shares);
}

void shares_drop(json_t *shares)
{
    for (size_t i = 0; i < json_array_size(shares); i++) {
        const char *id = json_get_text(json_array_get(shares, i), "id");

        if (count_holds(id, -1) == 0)
            fiber_spawn(delete_share, xstrdup(id));
    }
    json_decref(shares);
}

int shares_reconcile(struct error *err)
{
    _auto_json_ json_t *ids = json_object();
    const char *id;
    json_t *unused;

    if (warden_list(WARDEN_LIST_SHARES, ids, err) < 0)
        return err->code;
    json_object_foreach (ids, id, unused)
        if (!json_object_get(holds, id))
            delete_share(xstrdup(id));
    return 0;
}

/* The numbers are in the template's /etc/passwd, which only an aide may read. */
static int look_up_owner(struct sandbox_template *from, json_t **ret, struct error *err)
{
    struct attachment tree = {.kind = ATTACH_TEMPLATE, .path = TEMPLATE};
    const struct command command = {.user = "0:0", .cwd = "/", .timeout_ms = LOOK_UP_MS};
    _auto_(aide_stop) struct aide aide = {0};
    _auto_run_ struct run run = {0};
    _auto_buffer_ struct buffer output = {0};
    struct cursor piece, rest, uid_text;
    uint64_t uid, gid;
    int r;

    text_copy(tree.tree, sizeof tree.tree, template_tree(from)->id);
    if (aide_start(&aide, ISOLATION_CONTAINER, from, &tree, 1, err) < 0 ||
        run_start(&run, aide.channel, json_pack("[ssss]", CHORES, "print-ids", TEMPLATE, template_user(from)),
                  command, err) < 0)
        return aide_failed(err);
    while ((r = source_next(&run.output, &piece, err)) > 0)
        keep_tail(&output, piece, KIB);
    if (r < 0 || run_finish(&run, err) < 0)
        return aide_failed(err);
    rest = buffer_cursor(&output);
    if (!cursor_field(&rest, ':', &uid_text) || !text_to_u64(uid_text, &uid) || !text_to_u64(rest, &gid) ||
        uid > UINT16_MAX || gid > UINT16_MAX)
        return error_set(err, -EINVAL, "the template's user has no number that a sandbox can have");
    *ret = json_pack("{si si}", "guestUid", (int)uid, "guestGid", (int)gid);
    return 0;
}

static int find_owner(struct sandbox_template *from, json_t **ret, struct error *err)
{
    static json_t *owners;

    if ((*ret = json_incref(json_object_get(owners, from->id))))
        return 0;
    if (look_up_owner(from, ret, err) < 0) {
        error_prepend(err, "cannot find the user to whom shared folders would belong");
        return err->code;
    }
    owners = owners ?: json_object();
    if (json_object_size(owners) == OWNERS_KEPT)
        json_object_clear(owners);
    json_object_set(owners, from->id, *ret);
    return 0;
}

int share_take(struct sandbox_options *options, struct sandbox_template *from, const char *id,
               const char *path, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    _auto_json_ json_t *owner = NULL;
    struct share_facts facts;

    if (find_owner(from, &owner, err) < 0)
        return err->code;
    warden_send(&call, warden_request_for(WARDEN_CLAIM_SHARE, id));
    if (warden_wait(&call, err) < 0)
        return warden_failed(err);
    if (read(call.fds[0], &facts, sizeof facts) != sizeof facts) {
        delete_share(xstrdup(id));
        return error_set(err, -EIO, "cannot read what the warden says of a share");
    }

    json_t *share = json_pack("{ss ss ss so sI sI}", "id", id, "path", path, "mode",
                              share_mode_name(facts.mode), "hostPath", json_text(facts.path), "uid",
                              (json_int_t)facts.caller, "sharedAtMs", (json_int_t)facts.offered_at_ms);
    json_object_update(share, owner);
    options->shares = options->shares ?: json_array();
    json_array_append_new(options->shares, share);
    count_holds(id, 1);
    return 0;
}

enum share_mode share_mode_of(const json_t *share)
{
    return share_mode_parse(json_get_text(share, "mode"));
}

bool shares_have_mode(const json_t *shares, enum share_mode mode)
{
    for (size_t i = 0; i < json_array_size(shares); i++)
        if (share_mode_of(json_array_get(shares, i)) == mode)
            return true;
    return false;
}

struct attachment share_attachment(const json_t *share)
{
    struct attachment attachment = {.kind = ATTACH_SHARE,
                                    .mode = share_mode_of(share),
                                    .uid = (uint16_t)json_get_integer(share, "guestUid"),
                                    .gid = (uint16_t)json_get_integer(share, "guestGid")};

    text_copy(attachment.id, sizeof attachment.id, json_get_text(share, "id"));
    text_copy(attachment.path, sizeof attachment.path, json_get_text(share, "path"));
    return attachment;
}

json_t *shares_describe(const json_t *shares)
{
    static const char *const our_own[] = {"id", "guestUid", "guestGid"};
    json_t *copy = json_deep_copy(shares);

    for (size_t i = 0; i < json_array_size(copy); i++)
        for (size_t j = 0; j < ARRAY_SIZE(our_own); j++)
            json_object_del(json_array_get(copy, i), our_own[j]);
    return copy;
}

int shares_check_copying(const json_t *shares, struct error *err)
{
    if (!shares_have_mode(shares, SHARE_IN_PLACE))
        return 0;
    return error_set(
        err, -ESTALE,
        "a folder that is shared in place serves one sandbox, and no fork or copy of it: share it "
        "copy-on-write, or create from a snapshot with an empty " SHARES_KEY);
}
