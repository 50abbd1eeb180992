#include "sandbox/pod/private.h"

#include "base/image_name.h"
#include "wire/pod.h"

#include <inttypes.h>

#define HUTCH_PROGRAM "hutch"
#define NOBODY 65532
#define HELPERS_MEMORY "128Mi"

static json_t *mount(const char *volume, const char *path, bool is_read_only)
{
    return json_pack("{ss ss sb}", "name", volume, "mountPath", path, "readOnly", is_read_only);
}

static json_t *describe_amounts(const struct limits *limits, uint64_t thousandths)
{
    return json_pack("{so so so}", "cpu",
                     json_sprintf("%" PRIu64 "m", limits->millicpus * thousandths / 1000), "memory",
                     json_sprintf("%" PRIu64, limits->memory * thousandths / 1000), "ephemeral-storage",
                     json_sprintf("%" PRIu64, limits->disk * thousandths / 1000));
}

/* Its capabilities are a container's, and the agent's own. */
static json_t *describe_sandbox(const struct sandbox *sandbox, const char *image)
{
    json_t *limits = describe_amounts(&sandbox->options.limits, 1000);

    json_object_update(limits, json_object_get(sandbox->options.pod, "resources"));
    return json_pack("{ss ss s[s] ss s{so so} s{si si s{s[s] s[sssssssssssss]}} s[oo]}", "name",
                     SANDBOX_CONTAINER, "image", image, "command", POD_AGENT, "terminationMessagePolicy",
                     "FallbackToLogsOnError", "resources", "limits", limits, "requests",
                     describe_amounts(&sandbox->options.limits, this_server->config.pod.request_share),
                     "securityContext", "runAsUser", 0, "runAsGroup", 0, "capabilities", "drop", "ALL", "add",
                     "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
                     "NET_BIND_SERVICE", "SYS_CHROOT", "AUDIT_WRITE", "SETFCAP", "WAKE_ALARM", "volumeMounts",
                     mount("tools", POD_TOOLS, true), mount("shared-memory", "/dev/shm", false));
}

/* A container of hutch's own image. Takes the references. */
static json_t *describe_helper(const char *name, int uid, json_t *capabilities, json_t *mounts,
                               const char *node_public_key)
{
    return json_pack(
        "{ss ss s[sss] ss s[{ss s{s{ss}}} {ss ss}] s{s{ss ss} s{ss ss}} s{si si sb sb s{s[s] so}} so}",
        "name", name, "image", this_server->config.pod.image, "command", HUTCH_PROGRAM, "internal-pod", name,
        "terminationMessagePolicy", "FallbackToLogsOnError", "env", "name", POD_ADDRESSES_VARIABLE,
        "valueFrom", "fieldRef", "fieldPath", "status.podIPs", "name", POD_NODE_KEY_VARIABLE, "value",
        node_public_key, "resources", "limits", "cpu", "1", "memory", HELPERS_MEMORY, "requests", "cpu",
        "10m", "memory", "16Mi", "securityContext", "runAsUser", uid, "runAsGroup", uid,
        "allowPrivilegeEscalation", false, "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL",
        "add", capabilities, "volumeMounts", mounts);
}

static json_t *describe_volumes(const struct limits *limits)
{
    return json_pack("[{ss s{}} {ss s{ss}} {ss s{ss so}}]", "name", "tools", "emptyDir", "name", "keys",
                     "emptyDir", "medium", "Memory", "name", "shared-memory", "emptyDir", "medium", "Memory",
                     "sizeLimit", json_sprintf("%" PRIu64, limits->memory / 2));
}

json_t *describe_pod(const struct sandbox *sandbox, const char *image, const char *node_public_key)
{
    const char *pull_secret = this_server->config.pod.pull_secret;
    const uint32_t resolver = GUEST_RESOLVER_ADDRESS;
    json_t *preparing = describe_helper(
        PREPARING_CONTAINER, 0, json_pack("[ss]", "NET_ADMIN", "NET_RAW"),
        json_pack("[oo]", mount("tools", POD_TOOLS, false), mount("keys", POD_KEYS, false)), node_public_key);
    json_t *porter = describe_helper("porter", NOBODY, json_array(),
                                     json_pack("[o]", mount("keys", POD_KEYS, true)), node_public_key);
    json_t *spec = json_pack("{s[o] s[oo] so sO* so*}", "initContainers", preparing, "containers", porter,
                             describe_sandbox(sandbox, image), "volumes",
                             describe_volumes(&sandbox->options.limits), "runtimeClassName",
                             json_object_get(sandbox->options.pod, "runtime_class"), "imagePullSecrets",
                             *pull_secret ? json_pack("[{so}]", "name", json_text(pull_secret)) : NULL);

    json_object_update_new(spec, json_pack("{sb sb ss si ss s{ss}}", "automountServiceAccountToken", false,
                                           "enableServiceLinks", false, "restartPolicy", "Never",
                                           "terminationGracePeriodSeconds", 1, "hostname", "sandbox",
                                           "nodeSelector", "kubernetes.io/arch", OCI_ARCHITECTURE));
    json_object_update_new(spec, json_pack("{ss s{s[o]}}", "dnsPolicy", "None", "dnsConfig", "nameservers",
                                           json_sprintf("%u.%u.%u.%u", resolver >> 24, resolver >> 16 & 255,
                                                        resolver >> 8 & 255, resolver & 255)));
    json_object_set_new(spec, "securityContext",
                        json_pack("{s{ss} s[{ss ss}]}", "seccompProfile", "type", "RuntimeDefault", "sysctls",
                                  "name", "net.ipv4.ip_unprivileged_port_start", "value", "0"));
    return spec;
}
