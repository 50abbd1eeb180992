#include "sandbox/cargo.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "sandbox/body.h"
#include "sandbox/parking.h"

#define FILES "files"
#define MEMORY "memory"

static struct {
    unsigned held;
    struct waiters released;
} berths = {.released = WAITERS_INIT(berths.released)};

void berth_take(struct berth *berth)
{
    while (berths.held >= heavy_work_at_once())
        waiters_wait_always(&berths.released);
    berths.held++;
    berth->is_held = true;
}

void berth_release(struct berth *berth)
{
    berths.held -= berth->is_held;
    berth->is_held = false;
    waiters_wake(&berths.released);
}

char *parcel_subject_of(const char *sandbox_id)
{
    return xasprintf("sandbox %s", sandbox_id);
}

/* Passes one part between the parcel and the warden. `ret_size` is NULL for one that arrives. */
static int transfer(struct warden_request request, struct parcel *parcel, const char *part,
                    uint64_t *ret_size, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    struct error its;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket for the warden");
    fd_set_nonblocking(ends[0]);

    struct socket *socket = socket_new(ends[0]);
    warden_send_with_fd(&call, request, ends[1]);
    close(ends[1]);

    int r = ret_size ? parcel_add_stream(parcel, part, &socket->stream, err)
                     : parcel_read_into(parcel, part, &socket->stream, err);
    socket_free(&socket);
    /* A stream that we broke off is, to the warden, closed or cut short. Any other failure is the cause of
     * ours. */
    if (warden_wait(&call, &its) < 0 &&
        (r == 0 || (its.code != -EPIPE && its.code != -ECONNRESET && its.code != -EBADMSG))) {
        *err = its;
        return its.code == -EBADMSG ? its.code : warden_failed(err);
    }
    if (ret_size)
        *ret_size = call.reply.usage.disk;
    return r;
}

int cargo_send(const struct sandbox *sandbox, struct parcel *parcel, json_t **ret_sizes, struct error *err)
{
    const bool has_memory = *sandbox->hibernation;
    struct warden_request request =
        body_request(sandbox, has_memory ? sandbox->hibernation : sandbox->body, WARDEN_PACK_FILES);
    uint64_t files = 0, memory = 0;

    request.flags = has_memory ? WARDEN_OF_SNAPSHOT | WARDEN_WITH_MEMORY : 0;
    if (transfer(request, parcel, FILES, &files, err) < 0)
        return err->code;
    request.operation = WARDEN_PACK_MEMORY;
    if (has_memory && transfer(request, parcel, MEMORY, &memory, err) < 0)
        return err->code;
    *ret_sizes = json_pack("{sI sI}", FILES, (json_int_t)files, MEMORY, (json_int_t)memory);
    return 0;
}

int cargo_receive(const struct sandbox *sandbox, struct parcel *parcel, const json_t *sizes,
                  struct error *err)
{
    struct warden_request request = body_request(sandbox, sandbox->body, WARDEN_UNPACK_FILES);

    request.size = (uint64_t)json_get_integer(sizes, FILES);
    if (transfer(request, parcel, FILES, NULL, err) < 0)
        return err->code;
    request.operation = WARDEN_UNPACK_MEMORY;
    request.size = (uint64_t)json_get_integer(sizes, MEMORY);
    text_copy(request.snapshot_id, sizeof request.snapshot_id, sandbox->hibernation);
    return *sandbox->hibernation ? transfer(request, parcel, MEMORY, NULL, err) : 0;
}

static int ask_runtime(enum isolation isolation, struct buffer *out, struct error *err)
{
    struct warden_request request = warden_request_for(WARDEN_DESCRIBE_RUNTIME, "");
    _auto_(warden_call_close) struct warden_call call;

    request.isolation = isolation;
    warden_send(&call, request);
    if (warden_wait(&call, err) < 0 || warden_check_fds(&call, 1, err) < 0)
        return warden_failed(err);

    int r = fd_read_all(call.fds[0], 4 * KIB, out);
    return r < 0 ? error_system(err, r, "read the warden's answer") : 0;
}

/*
 * Memory that has only lain here needs what it arrived with. Once it has run here, any program in it may have
 * looked at this CPU.
 */
int memory_needs_describe(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    json_t *brought = sandbox->options.passage.needs;
    _auto_buffer_ struct buffer runtime = {0};

    if (brought && text_equal(json_get_text(brought, "hibernation"), sandbox->hibernation)) {
        *ret = json_incref(brought);
        return 0;
    }
    if (ask_runtime(sandbox->isolation, &runtime, err) < 0)
        return err->code;
    *ret = json_pack("{ss so}", "cpu", cpu_description(), "runtime", json_bytes(buffer_cursor(&runtime)));
    return 0;
}

int memory_needs_check(const json_t *needs, enum isolation isolation, struct error *err)
{
    _auto_buffer_ struct buffer runtime = {0};

    if (check_memory_can_be_saved(isolation, err) < 0)
        return err->code = -ESTALE;
    if (cpu_check_fit(json_get_text(needs, "cpu"), cpu_description(), err) < 0 ||
        ask_runtime(isolation, &runtime, err) < 0)
        return err->code;
    if (!text_equal(json_get_text(needs, "runtime"), buffer_text(&runtime)))
        return error_set(err, -ESTALE, "its memory was saved with %.200s, and here is %.200s",
                         json_get_text(needs, "runtime"), buffer_text(&runtime));
    return 0;
}
