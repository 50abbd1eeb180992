#include "growth.h"

#include "base/memory.h"
#include "base/text.h"
#include "command.h"
#include "contents.h"
#include "control.h"
#include "pace.h"
#include "travel.h"

#include <sys/resource.h>

/* One sample of it is too short to be timed. */
#define POLICY_REPEATS 20
#define FOLDER "{\"path\":\"many\"}"
#define TREE "{\"path\":\"many\",\"recursive\":true}"

struct streams {
    struct client *clients;
    size_t count;
};

static size_t count_in(const struct buffer *reply, const char *text)
{
    size_t count = 0;

    for (struct cursor rest = buffer_cursor(reply), before;
         cursor_until(&rest, cursor_of_string(text), &before);)
        count++;
    return count;
}

static int check_count(size_t count, size_t wanted, struct error *err)
{
    return count == wanted ? 0 : error_set(err, -EPROTO, "the answer has %zu, not %zu", count, wanted);
}

/* `program` makes each name that it is given. */
static int create_with_entries(struct client *client, const char *program, size_t count, struct sandbox *ret,
                               struct error *err)
{
    _auto_free_ char *script = xasprintf("mkdir many; cd many; seq %zu | xargs %s", count, program);

    return sandbox_create(client, ret, err)
               ?: command_run(ret, (const char *[]){"/bin/sh", "-ec", script, NULL}, NULL, err);
}

static int call_filesystem(const struct sandbox *sandbox, const char *method, const char *message,
                           struct buffer *reply, struct error *err)
{
    _auto_free_ char *target = xasprintf("/filesystem.Filesystem/%s", method);
    const struct request request = {"POST", target, sandbox->fields, "application/json",
                                    .body = cursor_of_string(message)};

    return client_send(sandbox->client, &request, err)
               ?: client_expect(sandbox->client, 200, err) ?: client_read_body(sandbox->client, reply, err);
}

static int list_files(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_buffer_ struct buffer reply = {0};

    if (create_with_entries(client, "touch", size, &sandbox, err) < 0 || trial_begin(trial, err) < 0 ||
        call_filesystem(&sandbox, "ListDir", FOLDER, &reply, err) < 0 || trial_end(trial, err) < 0)
        return err->code;
    return check_count(count_in(&reply, "\"name\":"), size, err);
}

static int watch_folders(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_buffer_ struct buffer reply = {0};

    if (create_with_entries(client, "mkdir", size, &sandbox, err) < 0 || trial_begin(trial, err) < 0 ||
        call_filesystem(&sandbox, "CreateWatcher", TREE, &reply, err) < 0)
        return err->code;
    return trial_end(trial, err);
}

/* Replaces the token with that of the next page, or with none. */
static int read_page(struct client *client, struct buffer *token, struct buffer *pages, struct error *err)
{
    _auto_free_ char *target = xasprintf("/v2/sandboxes?nextToken=%s", buffer_text(token));
    _auto_free_ char *fields = xasprintf("X-API-Key: %s\r\n", client->api_key);
    _auto_(http_head_free) struct http_head head = {0};

    if (client_send(client, &(struct request){"GET", target, .fields = fields}, err) < 0 ||
        http_read_head(&client->reader, &head, err) < 0)
        return err->code;
    client->keep_alive = head.keep_alive;
    buffer_truncate(token, 0);
    buffer_add_text(token, http_header(&head, "X-Next-Token") ?: "");
    return client_read_body(client, pages, err);
}

static int list_sandboxes(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    _auto_fleet_ struct fleet fleet = {0};
    _auto_buffer_ struct buffer token = {0}, pages = {0};

    if (fleet_grow(&fleet, client, size, err) < 0 || trial_begin(trial, err) < 0)
        return err->code;
    do {
        if (read_page(client, &token, &pages, err) < 0)
            return err->code;
    } while (token.size > 0);
    return trial_end(trial, err) ?: check_count(count_in(&pages, "\"sandboxID\":"), size, err);
}

static void write_policy(size_t size, struct buffer *out)
{
    buffer_add_text(out, "\"metadata\":{\"hutch.rules\":\"");
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, i % 2 ? "deny command *tool-%zu *\\n" : "deny host *.bad-%zu.test\\n", i);
    buffer_add_text(out, "\"},\"network\":{\"allowOut\":[");
    for (size_t i = 0; i < 2 * size; i++)
        buffer_printf(out, "%s\"host-%zu.test\"", i ? "," : "", i);
    buffer_add_text(out, "]}");
}

/* Nothing matches the command or the name, so each rule and host is looked at. No resolver is asked. */
static int apply_policy(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    static const char *const look_up[] = {"/usr/bin/getent", "ahostsv4", "unlisted.test", NULL};
    _auto_buffer_ struct buffer options = {0};
    _auto_fleet_ struct fleet fleet = {0};

    write_policy(size, &options);
    if (trial_begin(trial, err) < 0 ||
        fleet_grow_with(&fleet, client, buffer_text(&options), POLICY_REPEATS, err) < 0)
        return err->code;
    for (size_t i = 0; i < fleet.count; i++)
        if (command_run(&fleet.sandboxes[i], look_up, NULL, err) < 0)
            return err->code;
    return trial_end(trial, err);
}

/* Each is made from the one before, which stays until the end. */
static int chain_snapshots(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    _auto_free_ struct snapshot *chain = xcalloc(size, sizeof *chain);
    int r = trial_begin(trial, err);

    for (size_t i = 0; i < size && r == 0; i++) {
        _auto_sandbox_ struct sandbox link = {0};

        if (sandbox_create_from(client, i ? chain[i - 1].id : "base", &link, err) < 0 ||
            (i > 0 && contents_check(&link, 0, i - 1, err) < 0) || contents_mark(&link, i, err) < 0 ||
            snapshot_take(&link, false, &chain[i], err) < 0)
            r = err->code;
    }
    r = r ?: check_interrupt(err) ?: trial_end(trial, err);
    for (size_t i = 0; i < size; i++)
        snapshot_discard(&chain[i]);
    return r;
}

static void streams_close(struct streams *streams)
{
    while (streams->count > 0)
        client_close(&streams->clients[--streams->count]);
    free(streams->clients);
}

static int open_streams(struct trial *trial, struct client *client, size_t size, struct error *err)
{
    _auto_(streams_close) struct streams streams = {xcalloc(size, sizeof(struct client)), 0};
    _auto_sandbox_ struct sandbox sandbox = {0};
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (sandbox_create_with(client, "\"metadata\":{\"hutch.pids\":\"2048\"}", &sandbox, err) < 0 ||
        trial_begin(trial, err) < 0)
        return err->code;
    while (streams.count < size) {
        struct client *stream = &streams.clients[streams.count++];

        *stream = bench_client(trial->bench);
        if (command_start(stream, &sandbox, (const char *[]){"/bin/sleep", "600", NULL}, err) < 0)
            return err->code;
    }
    return trial_end(trial, err);
}

const struct growing_job growing_jobs[] = {
    {"List a folder of", "files", 10000, list_files},
    {"Watch a tree of", "folders", 3000, watch_folders},
    {"List", "sandboxes, page by page", 200, list_sandboxes},
    {"Create and look up a name, under", "rules and twice as many allowed hosts", 50, apply_policy},
    {"Make a chain of", "snapshots", 20, chain_snapshots},
    {"Start", "commands in a sandbox, whose streams stay open", 100, open_streams},
    {0},
};
