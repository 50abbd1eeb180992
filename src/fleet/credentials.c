#include "fleet/credentials.h"

int credentials_read(const struct cluster_config *config, struct buffer *out, struct error *err)
{
    _auto_(buffer_wipe) struct buffer identity = {0}, roots = {0};

    if (cluster_read_identity(config, "tls", &identity, err) < 0 ||
        cluster_read_credential(config, "ca.crt", &roots, err) < 0)
        return err->code;
    buffer_add_blob(out, buffer_cursor(&identity));
    buffer_add_blob(out, buffer_cursor(&roots));
    return kube_read_account(config, out, err);
}

int credentials_open(const struct cluster_config *config, struct cursor credentials,
                     struct tls_context **ret_tls, struct kube *ret_kube, struct error *err)
{
    struct cursor identity = {0}, roots = {0};
    bool is_node = *config->node;

    cursor_blob(&credentials, &identity);
    cursor_blob(&credentials, &roots);
    if (tls_context_for_peer(identity, roots, is_node, is_node ? GATEWAY_IDENTITY : NODE_IDENTITY, ret_tls,
                             err) < 0) {
        error_prepend(err, "cannot use tls.crt, tls.key and ca.crt in %s", config->credentials);
        return err->code;
    }
    return kube_open(config, &credentials, ret_kube, err);
}
