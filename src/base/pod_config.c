#include "base/pod_config.h"

#include "base/cluster_config.h"
#include "base/memory.h"
#include "base/text.h"

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define LABEL_LENGTH_MAX 63
#define RESOURCE_CHARACTERS LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._/"

int pod_resources_parse(const char *list, const char *what, json_t *into, struct error *err)
{
    for (struct cursor rest = cursor_of_string(list), item, name; cursor_field(&rest, ',', &item);) {
        const struct cursor whole = cursor_trim(item);
        uint64_t count;

        if (whole.size == 0)
            continue;
        name = cursor_until(&item, cursor_of_string("="), &name) ? cursor_trim(name) : cursor_of_string("");

        _auto_free_ char *key = xmemdup(name.data, name.size);
        if (!strchr(key, '/') || key[strspn(key, RESOURCE_CHARACTERS)] ||
            !text_to_u64(cursor_trim(item), &count) || count > INT32_MAX)
            return error_set(err, -EINVAL,
                             "%s has \"%.*s\", but must list extended resources such as nvidia.com/gpu=1",
                             what, (int)text_start(whole, 100).size, whole.data);
        json_object_set_new(into, key, json_integer((json_int_t)count));
    }
    return 0;
}

int pod_config_check(const struct pod_config *config, const struct cluster_config *cluster, struct error *err)
{
    _auto_json_ json_t *resources = json_object();
    size_t length = strlen(config->namespace);

    if (length == 0)
        return 0;
    if (length > LABEL_LENGTH_MAX || strspn(config->namespace, LABEL_CHARACTERS) != length)
        return error_set(err, -EINVAL, "pod.namespace is \"%.100s\", but must be the name of a namespace",
                         config->namespace);
    if (!*cluster->node || !*cluster->registry)
        return error_set(err, -EINVAL,
                         "pod.namespace is for a node of a fleet: set cluster.node and cluster.registry too");
    if (!*config->image)
        return error_set(err, -EINVAL, "pod.namespace needs pod.image: set that to hutch's own image");
    return pod_resources_parse(config->max_resources, "pod.max_resources", resources, err);
}
