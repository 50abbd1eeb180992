#include "sandbox/pod/private.h"

#include "base/memory.h"
#include "base/text.h"
#include "http/tls_pinned.h"
#include "http/url.h"

#define SANDBOX_API "agents.x-k8s.io/v1beta1"
#define OWNER_LABEL "hutch.dev/owner"
#define OWNER_LENGTH 32
/* How long past its deadline it outlives a node that never comes back, and how far that may drift. */
#define LEASE_MS 900000
#define LEASE_SLACK_MS 300000

/* A node's name may be too long for a label. */
static const char *owner(void)
{
    static char digest[CACHE_KEY_SIZE];

    if (!*digest) {
        cache_key_of(json_pack("[ss]", pods_kube->namespace, this_server->config.cluster.node), digest);
        digest[OWNER_LENGTH] = '\0';
    }
    return digest;
}

char *resource_path(const char *kind, const char *rest)
{
    return xasprintf("%s/namespaces/%s/%s%s%s",
                     text_equal(kind, "sandboxes") ? "/apis/" SANDBOX_API : "/api/v1",
                     this_server->config.pod.namespace, kind, *rest && *rest != '?' ? "/" : "", rest);
}

static int64_t lease_wanted_ms(const struct sandbox *sandbox)
{
    int64_t now_ms = clock_unix_ms();

    return LEASE_MS + (sandbox->state == SANDBOX_STARTING ? now_ms + sandbox->options.timeout_ms
                                                          : MAX_OF(now_ms, sandbox->end_at_ms));
}

int resource_create(struct pod *pod, const char *image, struct error *err)
{
    const struct sandbox *sandbox = pod->sandbox;
    _auto_free_ char *path = resource_path("sandboxes", "");
    _auto_json_ json_t *labels = json_pack("{ss ss ss}", "app.kubernetes.io/name", "hutch",
                                           "app.kubernetes.io/component", "sandbox", OWNER_LABEL, owner());
    char public_key[PINNED_KEY_SIZE];

    if (pinned_public_key(json_get_text(sandbox->options.pod, "node_key"), public_key, err) < 0)
        return err->code;
    pod->leased_until_ms = lease_wanted_ms(sandbox);

    json_t *spec =
        json_pack("{s{s{sO s{ss ss}} so} sb ss so}", "podTemplate", "metadata", "labels", labels,
                  "annotations", "hutch.dev/team", sandbox->team, "kubectl.kubernetes.io/default-container",
                  SANDBOX_CONTAINER, "spec", describe_pod(sandbox, image, public_key), "service", false,
                  "shutdownPolicy", "Delete", "shutdownTime", json_time(pod->leased_until_ms));
    int r = kube_call(pods_kube, "POST", path,
                      json_pack("{ss ss s{ss sO s{ss}} so}", "apiVersion", SANDBOX_API, "kind", "Sandbox",
                                "metadata", "name", sandbox->id, "labels", labels, "annotations",
                                "hutch.dev/node", this_server->config.cluster.node, "spec", spec),
                      NULL, err);
    if (r != -ENOENT)
        return r;
    error_prepend(err, "agent-sandbox is not installed, or the namespace %s (pod.namespace) does not exist",
                  this_server->config.pod.namespace);
    return err->code = -EIO;
}

int resource_delete(const char *name, struct error *err)
{
    _auto_free_ char *path = resource_path("sandboxes", name);
    int r =
        kube_call(pods_kube, "DELETE", path, json_pack("{ss}", "propagationPolicy", "Background"), NULL, err);

    return r == -ENOENT ? 0 : r;
}

int resource_renew(struct pod *pod, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_ref(pod->sandbox);
    _auto_free_ char *path = resource_path("sandboxes", sandbox->id);
    int64_t wanted_ms = lease_wanted_ms(sandbox);

    if (llabs(wanted_ms - pod->leased_until_ms) < LEASE_SLACK_MS)
        return 0;

    int r = kube_call(pods_kube, "PATCH", path,
                      json_pack("{s{so}}", "spec", "shutdownTime", json_time(wanted_ms)), NULL, err);
    if (r == 0 && sandbox->pod)
        sandbox->pod->leased_until_ms = wanted_ms;
    return r == -ENOENT ? 0 : r;
}

int resources_list(struct buffer *out, struct error *err)
{
    _auto_json_ json_t *page = NULL;

    /* In pages, since each comes with its whole pod. */
    for (const char *next = ""; !page || *next;) {
        _auto_buffer_ struct buffer query = {0};
        json_t *item;
        size_t i;

        buffer_printf(&query, "?labelSelector=" OWNER_LABEL "%%3D%s&limit=100&continue=", owner());
        url_encode(&query, next);
        json_decref(take_pointer(&page));

        _auto_free_ char *path = resource_path("sandboxes", buffer_text(&query));
        if (kube_call(pods_kube, "GET", path, NULL, &page, err) < 0)
            return err->code;
        json_array_foreach (json_object_get(page, "items"), i, item)
            buffer_add_string(out, kube_name(item));
        next = json_get_text(json_object_get(page, "metadata"), "continue");
    }
    return 0;
}
