#include "base/cluster_registry.h"

#include "base/memory.h"
#include "base/text.h"

int cluster_registry_locate(const struct cluster_config *config, struct address *ret, struct error *err)
{
    _auto_free_ char *text = xasprintf("%s/" PARCEL_REPOSITORY, config->registry);
    struct image_name name;

    if (!*config->registry)
        return error_set(err, -EINVAL,
                         "cluster.registry is missing: name where templates travel, as HOST[:PORT]/PREFIX");
    /* By Docker's rules, a first word with no dot or port would be an account at Docker Hub. */
    if (image_name_parse(text, &name, err) < 0 ||
        (text_equal(name.registry, DOCKER_HUB) && !text_after(text, DOCKER_HUB "/")) ||
        !address_parse(name.registry, ret))
        return error_set(
            err, -EINVAL,
            "cluster.registry is \"%.200s\", but must be HOST[:PORT]/PREFIX in lower case, with a "
            "dot or a port in its first part, as in registry.example.com/hutch",
            config->registry);
    ret->tls = true;
    ret->port = address_port(ret);
    return 0;
}
