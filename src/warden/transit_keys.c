#include "warden/transit_keys.h"

#include "base/cluster_registry.h"
#include "base/text.h"

#include <openssl/sha.h>

#define LOGIN_FILE "registry-login"

int transit_key_load(const struct cluster_config *config, const char *purpose, struct transit_key *ret,
                     struct error *err)
{
    _auto_(buffer_wipe) struct buffer text = {0};
    _auto_(transit_key_wipe) struct transit_key parent;

    if (cluster_read_key_text(config, "transit-key", &text, err) < 0)
        return err->code;
    SHA256(text.data, text.size, parent.bytes);
    transit_key_derive(&parent, purpose, ret);
    return 0;
}

static int load_login(const struct cluster_config *config, char ret[REGISTRY_LOGIN_SIZE], struct error *err)
{
    _auto_(buffer_wipe) struct buffer text = {0};
    int r = cluster_read_credential(config, LOGIN_FILE, &text, err);

    if (r < 0 || text.size == 0)
        return r == -ENOENT ? 0 : r;
    if (!strchr(buffer_text(&text), ':') || !text_copy(ret, REGISTRY_LOGIN_SIZE, buffer_text(&text)))
        return error_set(err, -EINVAL, "%.200s/" LOGIN_FILE " must hold USER:PASSWORD, in less than %d bytes",
                         config->credentials, REGISTRY_LOGIN_SIZE);
    return 0;
}

int transit_hand_over(struct api_handover *handover, struct error *err)
{
    const struct cluster_config *config = &handover->config.cluster;
    struct address registry;

    if (!*config->node)
        return 0;
    return cluster_registry_locate(config, &registry, err)
               ?: transit_key_load(config, TRANSIT_FOR_PARCELS, &handover->parcel_key, err)
                      ?: load_login(config, handover->registry_login, err);
}
