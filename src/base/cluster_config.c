#include "base/cluster_config.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>

#define KEY_TEXT_LEAST 32

static int find_api_server(struct address *ret, struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !port)
        return error_set(err, -EINVAL, "this is no pod, so cluster.api_server must say where Kubernetes is");

    _auto_free_ char *url = xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    if (!address_parse_url(url, ret))
        return error_set(err, -EINVAL, "KUBERNETES_SERVICE_HOST and _PORT give %s: set cluster.api_server",
                         url);
    return 0;
}

int cluster_config_finish(struct cluster_config *config, struct error *err)
{
    const char *node = config->node;

    if (strlen(node) >= NODE_NAME_SIZE || node[strspn(node, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        return error_set(err, -EINVAL, "cluster.node is \"%.100s\", but must be a node's name in Kubernetes",
                         node);
    if (!*config->credentials)
        return error_set(err, -EINVAL,
                         "cluster.credentials is missing: name the folder of the fleet's certificates");
    if (!*config->api_server.host && find_api_server(&config->api_server, err) < 0)
        return err->code;
    /* Root dials it for a node, and must read no DNS. */
    if (!config->api_server.tls || !host_is_numeric(config->api_server.host))
        return error_set(
            err, -EINVAL,
            "cluster.api_server must be https:// and an IP address: where pods are given a name in "
            "KUBERNETES_SERVICE_HOST, set it to the address of the Service \"kubernetes\"");
    return 0;
}

static int read_trimmed(const char *setting, const char *folder, const char *name, struct buffer *out,
                        struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", folder, name);
    _auto_(buffer_wipe) struct buffer file = {0};
    int r = file_read(AT_FDCWD, path, MIB, &file);

    if (r < 0)
        return error_system(err, r, "read %s (%s)", path, setting);

    struct cursor text = buffer_cursor(&file);
    cursor_accept(&text, "\xEF\xBB\xBF");
    buffer_add_cursor(out, cursor_trim(text));
    return 0;
}

int cluster_read_credential(const struct cluster_config *config, const char *name, struct buffer *out,
                            struct error *err)
{
    return read_trimmed("cluster.credentials", config->credentials, name, out, err);
}

int cluster_read_account(const struct cluster_config *config, const char *name, struct buffer *out,
                         struct error *err)
{
    return read_trimmed("cluster.service_account", config->service_account, name, out, err);
}

int cluster_read_identity(const struct cluster_config *config, const char *stem, struct buffer *out,
                          struct error *err)
{
    static const char *const endings[] = {"crt", "key"};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        _auto_free_ char *name = xasprintf("%s.%s", stem, endings[i]);

        if (cluster_read_credential(config, name, out, err) < 0)
            return err->code;
        buffer_add_u8(out, '\n');
    }
    return 0;
}

int cluster_read_key_text(const struct cluster_config *config, const char *name, struct buffer *out,
                          struct error *err)
{
    size_t before = out->size;

    if (cluster_read_credential(config, name, out, err) < 0)
        return err->code;
    if (out->size - before < KEY_TEXT_LEAST)
        return error_set(err, -EINVAL, "%s/%s is too short for a key: give it %d random characters or more",
                         config->credentials, name, KEY_TEXT_LEAST);
    return 0;
}
