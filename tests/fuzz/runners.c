/* What Kubernetes says in a watch and of a pod, and what QEMU answers. */
#include "pieces.h"

#include "sandbox/pod/private.h"

/* For their follow() and ask(). */
#include "kube/watch.c"           /* NOLINT(bugprone-suspicious-include) */
#include "monitor/microvm/qemu.c" /* NOLINT(bugprone-suspicious-include) */

#define A_KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

struct watcher {
    struct kube_watch watch;
    struct buffer *account;
    struct error err;
    int result;
};

/* The linker puts these two in place of the client's own. They answer from the input. */
__typeof__(kube_stream_open) __wrap_kube_stream_open;
__typeof__(kube_call) __wrap_kube_call;
static struct pieces *watch_reply;
static struct cursor call_replies;

int __wrap_kube_stream_open(struct kube_stream *stream, struct kube *kube, const char *method,
                            const char *path, const json_t *body, struct error *err)
{
    http_reader_init(&stream->http.reader, &watch_reply->stream, HTTP_RESPONSE);
    return http_read_head(&stream->http.reader, &stream->http.reply, err);
}

/* Each ends with a NUL, and what is no JSON stands for a 404. */
int __wrap_kube_call(struct kube *kube, const char *method, const char *path, json_t *body, json_t **ret,
                     struct error *err)
{
    _auto_free_ char *text = take_text(&call_replies);

    return json_parse(cursor_of_string(text), ret, err) < 0 ? kube_failure(404, NULL, err) : 0;
}

static void note_change(struct kube_watch *watch, json_t *object, bool is_deleted)
{
    buffer_printf(((struct watcher *)watch)->account, "%s %d\n", kube_name(object), is_deleted);
}

static void watch_once(void *argument)
{
    struct watcher *watcher = argument;

    watcher->result = follow(&watcher->watch, &watcher->err);
}

static bool read_watch(struct pieces *input, struct buffer *account, const void *argument)
{
    struct watcher watcher = {.watch = {.path = "/things", .changed = note_change}, .account = account};

    watch_reply = input;
    waiters_init(&watcher.watch.progressed);
    fiber_run(watch_once, &watcher);
    require(watcher.watch.revision >= 0);
    buffer_printf(account, "%" PRId64, watcher.watch.revision);
    return accepted(watcher.result, &watcher.err);
}

static bool run_watch(struct cursor input)
{
    return same_however_cut(input, read_watch, NULL);
}

static void sow_watch(void)
{
    sow_json("HTTP/1.1 200 OK\r\n\r\n"
             "{'type':'ADDED','object':{'code':410,'metadata':{'name':'a','resourceVersion':'7'}}}\n"
             "{'type':'DELETED','object':{'metadata':{'name':'ERROR','resourceVersion':'8'}}}\n"
             "{'type':'BOOKMARK','object':{'metadata':{'resourceVersion':'9'}}}\n");
}

static void require_printable(const char *message)
{
    require(is_utf8(cursor_of_string(message)));
    for (; *message; message++)
        require((uint8_t)*message >= ' ');
}

/* A container's last words may be the guest's, and end up in a message. */
static bool run_pod(struct cursor input)
{
    static const struct api_handover server;
    _auto_json_ json_t *facts = json_object();
    struct sandbox sandbox = {.id = "id", .options.pod = facts};
    struct pod pod = {.sandbox = &sandbox};
    struct error err = {0};

    this_server = &server;
    for (call_replies = input; call_replies.size > 0 && pod.fate.code == 0;) {
        _auto_json_ json_t *uid = json_incref(json_object_get(facts, "uid"));

        require(pod_inspect(&pod, &err) == 0);
        pod_read_warning(&pod);
        require(json_string_length(uid) == 0 || json_equal(uid, json_object_get(facts, "uid")));
    }
    require_printable(pod.fate.message);
    require_printable(pod.delay.message);
    require(!json_object_get(facts, "address") == !*json_get_text(facts, "porter_key"));
    return pod.fate.code < 0;
}

static void sow_pod(void)
{
    static const char *const replies[] = {
        "-",
        "{'status':{'conditions':[{'type':'Ready','reason':'DependenciesNotReady','message':'no pod'}]}}",
        "{'items':[{'reason':'FailedScheduling','message':'no\\nnode'}]}",
        "{'metadata':{'uid':'u'},'status':{'conditions':[{'type':'PodScheduled','status':'True'}],"
        "'podIPs':[{'ip':'::1'},{'ip':'192.0.2.1'}],'initContainerStatuses':[{'name':'prepare','state':"
        "{'terminated':{'exitCode':0,'message':'" A_KEY "'}}}]}}",
        "{}",
        "{'metadata':{'uid':'u'},'status':{'phase':'Failed','containerStatuses':[{'name':'porter','state':"
        "{'waiting':{'reason':'ErrImagePull'}}},{'name':'sandbox','state':{'terminated':"
        "{'reason':'Error','message':'\\u001b[2J\\u00e9'}}}]}}",
    };
    struct buffer seed = {0};

    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        add_json(&seed, replies[i]);
        buffer_add_u8(&seed, 0);
    }
    sow_buffer(&seed);
}

/* The rest of a monitor, which ask() does not need. */
int children_explain(struct error *err)
{
    return error_set(err, -EPIPE, "QEMU has ended");
}

pid_t child_start(struct cursor arguments, const int *fds, int count, int (*set_up)(void), struct error *err)
{
    abort();
}

int ram_open(struct ram *self, pid_t owner, struct error *err)
{
    abort();
}

int ram_save(const struct ram *self, int file_fd, struct error *err)
{
    abort();
}

static int ask_qemu(struct cursor before, struct cursor replies)
{
    struct error err = {0};
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    _auto_close_ int ours = ends[0], its = ends[1];
    control_fd = ours;
    require(fd_write_all(its, before.data, before.size) == 0 &&
            fd_write_all(its, replies.data, replies.size) == 0 && shutdown(its, SHUT_WR) == 0);

    int r = ask("stop\"", &err);
    require(accepted(r, &err) ? holds(replies, LITERAL("{\"return\"")) : !strpbrk(err.message, "\n\033"));
    return r;
}

/* An event changes nothing, whatever it quotes. */
static bool run_qemu(struct cursor input)
{
    int r = ask_qemu(LITERAL(""), input);

    require(ask_qemu(LITERAL("{\"event\": \"X\", \"data\": {\"return\": {\"error\": 1}}}\r\n"), input) == r);
    return r != -EPIPE;
}

static void sow_qemu(void)
{
    sow_json("{'QMP': {'version': {}}}\r\n{'event': 'STOP'}\r\n{'return': {}}\r\n");
    sow_json("{'error': {'class': 'GenericError', 'desc': 'no'}}\r\n");
}

FUZZ_TARGET(runners, 2000, {'w', run_watch, sow_watch}, {'p', run_pod, sow_pod}, {'q', run_qemu, sow_qemu})
