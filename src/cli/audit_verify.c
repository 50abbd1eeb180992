#include "cli/audit_verify.h"

#include "audit/verifier.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/remote_trail.h"

#include <inttypes.h>

#define FAILURE "cannot verify the audit trail"

bool verification_add_heads(struct verification *verification, const char *text)
{
    struct cursor rest = cursor_of_string(text), line;
    bool has_any = false;
    struct chain chain;

    verification->kept = verification->kept ?: json_object();
    cursor_accept(&rest, "\xEF\xBB\xBF");
    while (cursor_field(&rest, '\n', &line)) {
        struct cursor node = cursor_of_string("");

        if ((line = cursor_trim(line)).size == 0)
            continue;
        cursor_until(&line, cursor_of_string("="), &node);

        _auto_json_ json_t *name = json_bytes(node), *head = json_bytes(line);
        if (!head_parse(json_string_value(head), &chain))
            return false;
        json_object_set(verification->kept, json_string_value(name), head);
        has_any = true;
    }
    return has_any;
}

static struct remote_trail trail_of(const struct command *command, const char *team, const char *node)
{
    struct remote_trail trail = {.server = &command->server};

    remote_trail_filter(&trail, "team", team);
    remote_trail_filter(&trail, "node", node);
    return trail;
}

static int read_head(const struct remote_trail *trail, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer reply = {0};

    return remote_trail_get(trail, "head", &reply, err) ?: json_parse_long(buffer_cursor(&reply), ret, err);
}

static int walk_chain(struct remote_trail *trail, const char *kept, struct verifier *verifier,
                      struct error *err)
{
    _auto_json_ json_t *head = NULL;

    *verifier = (struct verifier){0};
    verifier->head_count = head_parse(kept, &verifier->heads[1]) ? 2 : 1;
    if (read_head(trail, &head, err) < 0)
        return err->code;
    if (!head_parse(json_get_text(head, "head"), &verifier->heads[0]))
        return error_set(err, -EBADMSG, "the server's own note of the head has been edited");
    remote_trail_seek(trail, 0);
    for (int more = 1; more;) {
        if ((more = remote_trail_read(trail, err)) < 0)
            return more;
        for (struct cursor rest = buffer_cursor(&trail->lines), line; cursor_field(&rest, '\n', &line);)
            if (verifier_take(verifier, line, err) < 0)
                return err->code;
    }
    return verifier_finish(verifier, err);
}

/* Gives {events, expired, head}. `kept` may be empty. */
static int verify_chain(struct remote_trail *trail, const char *kept, json_t **ret, struct error *err)
{
    struct verifier verifier;
    int64_t origin = -1;
    int r;

    /* An expiry can overtake the walk, and then the next begins later. */
    while ((r = walk_chain(trail, kept, &verifier, err)) == -EBADMSG && verifier.origin.seq > origin)
        origin = verifier.origin.seq;
    if (r < 0)
        return r;

    /* Later events may not be on the disk yet. */
    const struct chain *synced = &verifier.heads[0];
    *ret = json_pack("{sI sI so}", "events", (json_int_t)(synced->seq - verifier.origin.seq), "expired",
                     (json_int_t)verifier.origin.seq, "head",
                     json_sprintf("%" PRId64 ":%s", synced->seq, synced->hash));
    return 0;
}

static int verify_server(const struct command *command, struct remote_trail *trail, const json_t *kept,
                         struct error *err)
{
    _auto_json_ json_t *result = NULL;

    if (json_object_size(kept) > (json_object_get(kept, "") ? 1 : 0))
        return error_set(err, -EINVAL, FAILURE ": --head names nodes, and this server is no fleet's gateway");
    if (verify_chain(trail, json_get_text(kept, ""), &result, err) < 0) {
        error_prepend(err, FAILURE);
        return err->code;
    }
    if (command->json)
        return console_write_json(json_incref(result), err);
    cli_fail("the chain is whole, with %" PRId64 " events after %" PRId64 " expired; keep its head elsewhere",
             json_get_integer(result, "events"), json_get_integer(result, "expired"));

    _auto_free_ char *line = xasprintf("%s\n", json_get_text(result, "head"));
    return console_write(STDOUT_FILENO, cursor_of_string(line), err);
}

static int report_nodes(const struct command *command, json_t *results, struct error *err)
{
    _auto_buffer_ struct buffer heads = {0};
    json_int_t events = 0, expired = 0;
    const char *node;
    json_t *result;

    json_object_foreach (results, node, result) {
        events += json_get_integer(result, "events");
        expired += json_get_integer(result, "expired");
        text_add_printable(&heads, cursor_of_string(node));
        buffer_printf(&heads, "=%s\n", json_get_text(result, "head"));
    }
    if (command->json)
        return console_write_json(json_pack("{sI sI so sO}", "events", events, "expired", expired, "head",
                                            json_bytes(cursor_trim(buffer_cursor(&heads))), "nodes", results),
                                  err);
    cli_fail("the chain of each node is whole, with %lld events after %lld expired; keep the heads elsewhere",
             events, expired);
    return console_write(STDOUT_FILENO, buffer_cursor(&heads), err);
}

/* `nodes` has null for one that is known not to answer. One failure does not hide the next. */
static int verify_nodes(const struct command *command, const struct verification *verification, json_t *nodes,
                        struct error *err)
{
    _auto_json_ json_t *results = json_object();
    const json_t *kept = verification->kept;
    const char *node;
    json_t *head;

    json_object_foreach (nodes, node, head) {
        _auto_(remote_trail_free) struct remote_trail trail = trail_of(command, verification->team, node);
        const char *own = json_get_text(kept, json_object_get(kept, node) ? node : "");
        json_t *result = NULL;

        if (json_is_null(head))
            cli_fail(FAILURE " of node %.100s: it does not answer", node);
        else if (verify_chain(&trail, own, &result, err) < 0)
            cli_fail(FAILURE " of node %.100s: %s", node, err->message);
        else
            json_object_set_new(results, node, result);
        if (result && kept && !*own)
            cli_fail("--head has none for node %.100s, so a chain that was written anew would pass there",
                     node);
    }
    return json_object_size(results) < json_object_size(nodes) ? EXIT_FAILURE
                                                               : report_nodes(command, results, err);
}

int verify_trail(const struct command *command, const struct verification *verification, struct error *err)
{
    _auto_(remote_trail_free) struct remote_trail trail = trail_of(command, verification->team, NULL);
    _auto_json_ json_t *reply = NULL;

    if (verification->node) {
        _auto_json_ json_t *only = json_object();

        if (json_object_set_new(only, verification->node, json_true()) < 0)
            return error_set(err, -EINVAL, "--node takes a name that \"hutch node ls\" lists");
        return verify_nodes(command, verification, only, err);
    }
    if (read_head(&trail, &reply, err) < 0) {
        error_prepend(err, FAILURE);
        return err->code;
    }

    json_t *nodes = json_object_get(reply, "nodes");
    if (json_object_size(nodes) == 0)
        return verify_server(command, &trail, verification->kept, err);
    if (json_object_get(verification->kept, ""))
        return error_set(err, -EINVAL,
                         FAILURE
                         ": each node has a chain, so --head takes NODE=SEQ:HASH, as verify prints it");
    /* A node that has vanished with its chain is a finding too. */
    json_object_update_missing(nodes, verification->kept);
    return verify_nodes(command, verification, nodes, err);
}
