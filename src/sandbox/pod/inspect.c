/* What Kubernetes says of a pod that cannot be reached. */
#include "sandbox/pod/private.h"

#include "base/memory.h"
#include "base/text.h"
#include "http/tls_pinned.h"

#include <arpa/inet.h>

#define WORDS_MAX 380

/* The kubelet would try these again for ever. */
static const char *const hopeless[] = {
    "ErrImagePull",     "ImagePullBackOff",           "ErrImageNeverPull",
    "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"};

/* A container's last message may be the guest's. */
static void quote(struct error *to, const char *what, const json_t *account)
{
    _auto_buffer_ struct buffer words = {0};
    struct cursor message = cursor_trim(cursor_of_string(json_get_text(account, "message")));

    text_add_printable(&words, cursor_of_string(json_get_text(account, "reason")));
    buffer_add_text(&words, words.size > 0 && message.size > 0 ? ": " : "");
    text_add_printable(&words, message);

    struct cursor start = text_start(buffer_cursor(&words), WORDS_MAX);
    error_write(to, -ESTALE, "%s%s%.*s", what, start.size > 0 ? ": " : "", (int)start.size,
                buffer_text(&words));
}

static const json_t *find(const json_t *list, const char *field, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_get_text(json_array_get(list, i), field), value))
            return json_array_get(list, i);
    return NULL;
}

static const json_t *state_of(const json_t *container, const char *state)
{
    return json_object_get(json_object_get(container, "state"), state);
}

static void judge_container(struct pod *pod, const json_t *container)
{
    const json_t *waiting = state_of(container, "waiting"), *ended = state_of(container, "terminated");
    const char *name = json_get_text(container, "name");
    bool may_end = text_equal(name, PREPARING_CONTAINER) && json_get_integer(ended, "exitCode") == 0;
    _auto_free_ char *what =
        xasprintf("its pod's container \"%.30s\" %s", name, ended ? "has ended" : "cannot start");

    if (pod->fate.code < 0)
        return;
    if (text_equal(name, SANDBOX_CONTAINER) && text_equal(json_get_text(ended, "reason"), "OOMKilled"))
        error_write(&pod->fate, -ESTALE, "it ran out of memory: raise hutch.memory_mb");
    else if (ended && !may_end)
        quote(&pod->fate, what, ended);
    for (size_t i = 0; i < ARRAY_SIZE(hopeless); i++)
        if (text_equal(json_get_text(waiting, "reason"), hopeless[i]))
            quote(&pod->fate, what, waiting);
}

static void judge(struct pod *pod, const json_t *status)
{
    const json_t *containers = json_object_get(status, "containerStatuses"),
                 *conditions = json_object_get(status, "conditions"),
                 *scheduling = find(conditions, "type", "PodScheduled"),
                 *disruption = find(conditions, "type", "DisruptionTarget");
    /* A disruption is only a plan until then, and may be called off. */
    bool has_failed = text_equal(json_get_text(status, "phase"), "Failed");

    if (has_failed && *json_get_text(status, "reason"))
        quote(&pod->fate, "its pod has failed", status);
    else if (has_failed && text_equal(json_get_text(disruption, "status"), "True"))
        quote(&pod->fate, "Kubernetes has ended its pod", disruption);
    judge_container(pod, find(json_object_get(status, "initContainerStatuses"), "name", PREPARING_CONTAINER));
    /* The porter follows the agent, so it comes last. */
    judge_container(pod, find(containers, "name", SANDBOX_CONTAINER));
    judge_container(pod, find(containers, "name", "porter"));
    if (!text_equal(json_get_text(scheduling, "status"), "True"))
        quote(&pod->delay, "it is not scheduled", scheduling);
    else if (!json_object_get(pod->sandbox->options.pod, "address"))
        quote(&pod->delay, "its containers have not started", NULL);
}

static void learn_place(json_t *facts, const char *uid, const json_t *status)
{
    const json_t *preparing =
                     find(json_object_get(status, "initContainerStatuses"), "name", PREPARING_CONTAINER),
                 *addresses = json_object_get(status, "podIPs");
    const char *key = json_get_text(state_of(preparing, "terminated"), "message");
    struct in_addr address;

    for (size_t i = 0; i < json_array_size(addresses) && strlen(key) == PINNED_KEY_SIZE - 1; i++)
        if (inet_pton(AF_INET, json_get_text(json_array_get(addresses, i), "ip"), &address) == 1)
            json_object_update_new(facts, json_pack("{ss sI ss}", "uid", uid, "address",
                                                    (json_int_t)ntohl(address.s_addr), "porter_key", key));
}

static int get(const char *kind, const char *rest, json_t **ret, struct error *err)
{
    _auto_free_ char *path = resource_path(kind, rest);

    return kube_call(pods_kube, "GET", path, NULL, ret, err);
}

static int explain_absence(struct pod *pod, struct error *err)
{
    _auto_json_ json_t *resource = NULL;
    int r = get("sandboxes", pod->sandbox->id, &resource, err);
    const json_t *ready =
        find(json_object_get(json_object_get(resource, "status"), "conditions"), "type", "Ready");

    if (r == -ENOENT)
        error_write(&pod->fate, -ESTALE, "its Sandbox resource was deleted");
    else if (r < 0)
        return r;
    else if (text_equal(json_get_text(ready, "reason"), "InvalidConfiguration"))
        quote(&pod->fate, "Kubernetes refuses its pod", ready);
    else
        quote(&pod->delay, ready ? "it has not been made" : "agent-sandbox's controller has not taken it up",
              ready);
    return 0;
}

int pod_inspect(struct pod *pod, struct error *err)
{
    _auto_json_ json_t *object = NULL;
    json_t *facts = pod->sandbox->options.pod;
    int r = get("pods", pod->sandbox->id, &object, err);
    const json_t *metadata = json_object_get(object, "metadata"), *status = json_object_get(object, "status");
    const char *known_uid = json_get_text(facts, "uid"), *uid = json_get_text(metadata, "uid");

    if (r < 0 && r != -ENOENT)
        return r;
    if (r == -ENOENT && !*known_uid)
        return explain_absence(pod, err);
    /* The controller would make another, with none of its files. */
    if (*known_uid && (!text_equal(uid, known_uid) || json_object_get(metadata, "deletionTimestamp"))) {
        quote(&pod->fate, "its pod was deleted",
              find(json_object_get(status, "conditions"), "type", "DisruptionTarget"));
        return 0;
    }
    if (!*known_uid)
        learn_place(facts, uid, status);
    judge(pod, status);
    return 0;
}

void pod_read_warning(struct pod *pod)
{
    _auto_free_ char *query =
        xasprintf("?fieldSelector=type%%3DWarning,involvedObject.name%%3D%s", pod->sandbox->id);
    _auto_json_ json_t *events = NULL;
    struct error ignored;

    get("events", query, &events, &ignored);

    const json_t *items = json_object_get(events, "items");
    if (json_array_size(items) > 0)
        quote(&pod->delay, "Kubernetes warns", json_array_get(items, json_array_size(items) - 1));
}
