#include "cluster/members.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/link.h"
#include "cluster/status.h"
#include "kube/watch.h"

#define NODE_LABEL "app.kubernetes.io/name=hutch,app.kubernetes.io/component=node"
#define PORT_NAME "api"
/* As long as a rollout may take to replace a pod. */
#define POD_AWAITED_MS 600000

struct list nodes = LIST_INIT(nodes);
static struct kube_watch pod_watch, node_watch;

struct node *node_by_name(const char *name)
{
    list_for_each (struct node, node, &nodes, link)
        if (text_equal(node->name, name))
            return node;
    return NULL;
}

struct node *node_by_mark(const char *id)
{
    list_for_each (struct node, node, &nodes, link)
        if (strncmp(node->mark, id, NODE_MARK_LENGTH) == 0)
            return node;
    return NULL;
}

static struct node *find_or_add(const char *name)
{
    struct node *node = node_by_name(name);

    if (node)
        return node;
    node = xcalloc(1, sizeof *node);
    text_copy(node->name, sizeof node->name, name);
    node_mark(name, node->mark);
    list_init(&node->idle_links);
    list_init(&node->busy_links);
    list_append(&nodes, &node->link);
    return node;
}

static void drop_if_gone(struct node *node)
{
    if (node->is_registered || *node->pod)
        return;
    status_forget(node);
    list_remove(&node->link);
}

static void set_address(struct node *node, const struct ip *ip, uint16_t port)
{
    if (node->port == port && memcmp(&node->ip, ip, sizeof *ip) == 0)
        return;
    links_cut(node);
    node->ip = *ip;
    node->port = port;
    node->answers = node->is_lost = false;
    status_follow(node);
}

static uint16_t port_of(const json_t *pod)
{
    json_t *container, *port;
    size_t i, j;

    json_array_foreach (json_object_get(json_object_get(pod, "spec"), "containers"), i, container)
        json_array_foreach (json_object_get(container, "ports"), j, port)
            if (text_equal(json_get_text(port, "name"), PORT_NAME))
                return (uint16_t)json_get_integer(port, "containerPort");
    return 0;
}

static bool is_ready(const json_t *pod)
{
    json_t *condition;
    size_t i;

    json_array_foreach (json_object_get(json_object_get(pod, "status"), "conditions"), i, condition)
        if (text_equal(json_get_text(condition, "type"), "Ready"))
            return text_equal(json_get_text(condition, "status"), "True") &&
                   !json_object_get(json_object_get(pod, "metadata"), "deletionTimestamp");
    return false;
}

static void lose_pod(struct node *node)
{
    log_info("node %s has no pod", node->name);
    *node->pod = '\0';
    node->pod_went_at_ms = clock_monotonic_ms();
    node->is_ready = false;
    set_address(node, &(struct ip){0}, 0);
    drop_if_gone(node);
}

static void on_pod(struct kube_watch *watch, json_t *pod, bool is_deleted)
{
    const json_t *status = json_object_get(pod, "status");
    const char *name = json_get_text(json_object_get(pod, "spec"), "nodeName"),
               *phase = json_get_text(status, "phase");
    struct node *node = node_by_name(name);
    bool is_current = node && text_equal(node->pod, kube_name(pod));
    struct ip ip = {0};

    if (is_deleted || text_equal(phase, "Failed") || text_equal(phase, "Succeeded")) {
        if (is_current)
            lose_pod(node);
        return;
    }
    /* An old pod that is on its way out does not displace its successor. */
    if (!*name || (!is_current && node && *node->pod &&
                   json_object_get(json_object_get(pod, "metadata"), "deletionTimestamp")))
        return;
    node = find_or_add(name);
    text_copy(node->pod, sizeof node->pod, kube_name(pod));
    node->is_ready = is_ready(pod);

    bool has_ip = ip_parse(json_get_text(status, "podIP"), &ip);
    set_address(node, &ip, has_ip ? port_of(pod) : 0);
}

static void on_pods(struct kube_watch *watch, json_t *names, int64_t revision)
{
    list_for_each (struct node, node, &nodes, link)
        if (*node->pod && !json_object_get(names, node->pod))
            lose_pod(node);
}

static void register_node(struct node *node, bool is_registered, bool is_cordoned)
{
    if (is_cordoned != (node->draining_since_ms != 0)) {
        log_info(is_cordoned ? "node %s is cordoned, so its sandboxes leave"
                             : "node %s is no longer cordoned",
                 node->name);
        node->draining_since_ms = is_cordoned ? clock_unix_ms() : 0;
        node->is_drained = false;
    }
    node->is_registered = is_registered;
    drop_if_gone(node);
}

static void on_node(struct kube_watch *watch, json_t *object, bool is_deleted)
{
    register_node(find_or_add(kube_name(object)), !is_deleted,
                  json_is_true(json_object_get(json_object_get(object, "spec"), "unschedulable")));
}

static void on_nodes(struct kube_watch *watch, json_t *names, int64_t revision)
{
    list_for_each (struct node, node, &nodes, link)
        if (!json_object_get(names, node->name))
            register_node(node, false, node->draining_since_ms);
}

void members_watch(struct kube *kube)
{
    pod_watch = (struct kube_watch){.kube = kube,
                                    .path = xasprintf("/api/v1/namespaces/%s/pods", kube->namespace),
                                    .labels = NODE_LABEL,
                                    .changed = on_pod,
                                    .listed = on_pods};
    node_watch =
        (struct kube_watch){.kube = kube, .path = "/api/v1/nodes", .changed = on_node, .listed = on_nodes};
    kube_watch_start(&pod_watch);
    kube_watch_start(&node_watch);
}

bool members_are_known(void)
{
    static bool are_known;

    if (are_known || !pod_watch.has_listed || !node_watch.has_listed)
        return are_known;
    list_for_each (struct node, node, &nodes, link)
        if (node->port && !node->answers && !node->trouble.code)
            return false;
    return are_known = true;
}

bool node_is_expected(const struct node *node)
{
    return *node->pod ||
           (node->pod_went_at_ms && clock_monotonic_ms() - node->pod_went_at_ms < POD_AWAITED_MS);
}

bool node_is_ready(const struct node *node)
{
    return node->is_ready && node->answers && json_is_true(json_object_get(node->status, "can_create"));
}

bool node_is_open(const struct node *node)
{
    return node_is_ready(node) && !node->draining_since_ms;
}

/* "microvm" also asks for an emulated one. */
bool node_has_tier(const struct node *node, const char *isolation)
{
    json_t *tier;
    size_t i;

    json_array_foreach (json_object_get(node->holdings, "tiers"), i, tier)
        if (text_after_nocase(json_string_value(tier) ?: "", isolation))
            return true;
    return false;
}
