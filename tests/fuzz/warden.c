/* What root checks of a request from api, and the link between api and egress. Nothing is carried out. */
#include "fuzz.h"

#include "base/file.h"
#include "warden/cargo/cargo.h"
#include "warden/layer.h"
#include "warden/lifecycle.h"
#include "warden/remains.h"
#include "warden/shares/folder.h"
#include "warden/shelves.h"
#include "warden/trees.h"
#include "wire/egress.h"

#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <sys/socket.h>

#define AN_ID "abcdefghijklmnopqrstuvwxyz"

/* It ends within its field, and can only name an entry of the folder that it is looked up in. */
static bool is_plain(const char name[SANDBOX_ID_SIZE])
{
    return memchr(name, 0, SANDBOX_ID_SIZE) && *name && !strpbrk(name, "/.,:\\\n");
}

static void require_harmless(const struct attachment *a, bool is_in_workshop)
{
    bool has_tree = a->kind == ATTACH_SNAPSHOT || a->kind == ATTACH_TEMPLATE;

    require(memchr(a->path, 0, sizeof a->path) && *a->path == '/');
    require(a->kind == ATTACH_TEMPLATE || a->kind == ATTACH_HOST_PROGRAMS || is_plain(a->id));
    require(!has_tree || is_plain(a->tree));
    require(is_in_workshop || (a->kind != ATTACH_PART && a->kind != ATTACH_HOST_PROGRAMS));
    require(a->kind != ATTACH_PART || (unsigned)a->part < PART_COUNT);
    require(a->kind != ATTACH_SHARE_VIEW || !*a->snapshot || is_plain(a->snapshot));
}

static struct config settings = {.ceilings = {8000, 8 * GIB, 32 * GIB, 4096}, .audit.execs = true};
static bool was_passed_on;

/* It stands for all that a worker does. As it fails, no second step follows. */
static int act(struct error *err)
{
    was_passed_on = true;
    return error_set(err, -ECANCELED, "nothing is carried out");
}

static int act_on(const char *id, const char *other_id, struct error *err)
{
    require(is_plain(id) && (!other_id || is_plain(other_id)));
    return act(err);
}

static int act_on_launch(const struct launch *launch, const char *other_id, struct error *err)
{
    require(is_plain(launch->template_id));
    require(launch->isolation != ISOLATION_AUTO && (unsigned)launch->isolation < ISOLATION_COUNT);
    require(launch->attachment_count <= ATTACHMENTS_MAX);
    for (size_t i = 0; i < launch->attachment_count; i++)
        require_harmless(&launch->attachments[i], text_equal(launch->template_id, WORKSHOP_TEMPLATE));
    return act_on(launch->id, other_id, err);
}

static int act_on_start(const struct launch *launch, const char *memory_folder, struct error *err)
{
    const struct limits *has = launch->limits, *most = &settings.ceilings;

    require(has->millicpus <= most->millicpus && has->memory <= most->memory && has->disk <= most->disk &&
            has->pids <= most->pids);
    require(!memory_folder || !strchr(memory_folder, '.'));
    return act_on_launch(launch, NULL, err);
}

static int find_idle_tier(const struct tier **ret)
{
    static const struct tier idle;

    *ret = &idle;
    return 0;
}

#define kill(pid, number) (was_passed_on = true, 0)
#define tier_find(isolation, ret, err) find_idle_tier(ret)
#define lifecycle_list(site, out, err) act(err)
#define pool_list(pool, shelf, out, err) act(err)
#define trees_list(out, err) act(err)
#define trees_sync(err) act(err)
#define lifecycle_start(site, tier, launch, memory, fds, err) act_on_start(launch, memory, err)
#define lifecycle_watch_execs(site, launch, fd, err) act_on_launch(launch, NULL, err)
#define snapshot_take(site, launch, id, flags, generation, err) act_on_launch(launch, id, err)
#define lifecycle_reopen(site, id, fds, err) act_on(id, NULL, err)
#define lifecycle_capture(site, id, made, err) act_on(id, NULL, err)
#define lifecycle_set_frozen(site, id, frozen, err) act_on(id, NULL, err)
#define lifecycle_measure(site, id, usage, err) act_on(id, NULL, err)
#define lifecycle_explain(site, id, err) act_on(id, NULL, err)
#define lifecycle_flush(site, id, err) act_on(id, NULL, err)
#define lifecycle_end_processes(site, id, err) act_on(id, NULL, err)
#define remains_shelve(pool, id, snapshot_id, err) act_on(id, snapshot_id, err)
#define snapshot_copy_to_layer(site, snapshot_id, id, err) act_on(id, snapshot_id, err)
#define snapshot_delete(site, id, err) act_on(id, NULL, err)
#define volume_create(site, id, size, err) act_on(id, NULL, err)
#define layer_destroy(pool, shelf, id, err) act_on(id, NULL, err)
#define tree_create(id, below, err) act_on(id, *(below) ? (below) : NULL, err)
#define tree_delete(id, err) act_on(id, NULL, err)
#define share_claim(pool, id, share, err) act_on(id, NULL, err)
#define share_delete(pool, id, err) act_on(id, NULL, err)
#define cargo_handle(site, request, fd, size, err)                                                           \
    act_on((request)->id, (request)->operation == WARDEN_UNPACK_MEMORY ? (request)->snapshot_id : NULL, err)

#include "warden/worker.c" /* NOLINT(bugprone-suspicious-include): its checks are its own. */

static bool run_request(struct cursor input)
{
    static const struct api_handover abilities = {.config.minimum_isolation = ISOLATION_CONTAINER};
    static struct site site = {.config = &settings};
    const struct worker worker = {.site = &site, .abilities = &abilities, .is_heavy = input.size % 2 == 0};
    _auto_free_ struct warden_request *request = xcalloc(1, sizeof *request);
    struct answer answer = {0};
    struct error err = {0};

    /* An operation that the list above lacks is stopped at its first look at the host. */
    ASAN_POISON_MEMORY_REGION(&site.state, sizeof site - offsetof(struct site, state));
    cursor_copy(&input, request, MIN_OF(input.size, sizeof *request));
    was_passed_on = false;
    require(!accepted(carry_out(&worker, request, &answer, &err), &err) || was_passed_on);
    return was_passed_on;
}

static void sow_request(void)
{
    static struct warden_request request = {.operation = WARDEN_CREATE,
                                            .isolation = ISOLATION_CONTAINER,
                                            .attachment_count = 1,
                                            .limits = {1000, GIB, GIB, 100},
                                            .id = AN_ID,
                                            .snapshot_id = AN_ID,
                                            .attachments = {{.id = AN_ID, .tree = "base", .path = "/mnt"}}};
    struct attachment *attachment = request.attachments;

    for (attachment->kind = 0; attachment->kind <= ATTACH_SHARE_VIEW; attachment->kind++) {
        bool needs_workshop = attachment->kind == ATTACH_PART || attachment->kind == ATTACH_HOST_PROGRAMS;

        text_copy(request.template_id, SANDBOX_ID_SIZE, needs_workshop ? WORKSHOP_TEMPLATE : AN_ID);
        sow(cursor_of(&request, offsetof(struct warden_request, attachments[0].path) + 8));
    }
    for (size_t i = 1; i < ATTACHMENTS_MAX; i++)
        request.attachments[i] = (struct attachment){.kind = ATTACH_VOLUME, .id = AN_ID, .path = "/data"};
    attachment->kind = ATTACH_VOLUME;
    request.attachment_count = ATTACHMENTS_MAX;
    sow(cursor_of(&request, sizeof request));
    request.attachment_count = 0;
    text_copy(request.template_id, SANDBOX_ID_SIZE, AN_ID);
    for (; request.operation <= WARDEN_LIST_VOLUMES; request.operation++)
        if (request.operation != WARDEN_DESCRIBE_RUNTIME)
            sow(cursor_of(&request, offsetof(struct warden_request, attachments)));
}

/* Whatever one end reads, it can pass on, and the other end reads the same. */
static void read_link(void *argument)
{
    struct cursor *input = argument;
    struct egress_link from_peer, sender, receiver;
    int in[2], onward[2];
    struct error err = {0};
    json_t *message;

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, in) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, onward) == 0);
    require(fd_write_all(in[1], input->data, input->size) == 0 && close(in[1]) == 0);
    egress_link_open(&from_peer, in[0]);
    egress_link_open(&sender, onward[0]);
    egress_link_open(&receiver, onward[1]);
    for (input->size = 0; accepted(egress_link_receive(&from_peer, &message, NULL, &err), &err);
         input->size++) {
        _auto_json_ json_t *first = message, *again = NULL;

        if (!json_is_object(first))
            continue;
        egress_link_send(&sender, json_incref(first), NULL);
        require(egress_link_receive(&receiver, &again, NULL, &err) == 0 && json_equal(first, again));
    }
    egress_link_close(&from_peer);
    egress_link_close(&sender);
    egress_link_close(&receiver);
}

static bool run_link(struct cursor input)
{
    fiber_run(read_link, &input);
    return input.size > 0;
}

static void sow_link(void)
{
    struct buffer seed = {0};

    buffer_add_blob(&seed, LITERAL("{\"op\":\"sync\",\"id\":\"" AN_ID "\",\"serial\":7}"));
    buffer_add_blob(&seed, LITERAL("{\"op\":\"report\",\"decisions\":[[\"\\u00e9\",1.5e3,null,true]]}"));
    sow_buffer(&seed);
}

FUZZ_TARGET(warden, 30000, {'w', run_request, sow_request})
FUZZ_TARGET(egress_link, 2000, {'l', run_link, sow_link})
