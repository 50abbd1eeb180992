/* What root checks of a request from api, and the link between api and egress. Nothing is carried out. */
#include "fuzz.h"

#include "base/file.h"
#include "wire/egress.h"

#include "warden/worker.c" /* NOLINT(bugprone-suspicious-include): its checks are its own. */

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

static bool run_request(struct cursor input)
{
    static const struct api_handover abilities;
    static const struct limits ceilings = {8000, 8 * GIB, 32 * GIB, 4096};
    const struct worker worker = {.abilities = &abilities, .is_heavy = input.size % 2 == 0};
    _auto_free_ struct warden_request *request = xcalloc(1, sizeof *request);
    struct launch launch;
    struct error err = {0};

    cursor_copy(&input, request, MIN_OF(input.size, sizeof *request));
    if (!is_id(request->id) || !limits_are_allowed(&request->limits, &ceilings) ||
        !accepted(read_launch(&worker, request, &launch, &err), &err))
        return false;

    require(is_plain(request->id) && is_plain(request->template_id));
    require(launch.isolation != ISOLATION_AUTO && (unsigned)launch.isolation < ISOLATION_COUNT);
    require(launch.attachment_count <= ATTACHMENTS_MAX);
    for (size_t i = 0; i < launch.attachment_count; i++)
        require_harmless(&launch.attachments[i], text_equal(request->template_id, WORKSHOP_TEMPLATE));
    return true;
}

static void sow_request(void)
{
    static struct warden_request request = {.operation = WARDEN_CREATE,
                                            .isolation = ISOLATION_CONTAINER,
                                            .attachment_count = 1,
                                            .limits = {1000, GIB, GIB, 100},
                                            .id = AN_ID,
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
