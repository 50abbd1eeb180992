#include "pod/pod.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "http/tls_pinned.h"
#include "warden/embedded.h"

#include <arpa/inet.h>
#include <fcntl.h>

/* The kubelet copies it into the pod's status, where the node reads it. */
#define TERMINATION_MESSAGE "/dev/termination-log"

int pod_find_address(uint32_t *ret, struct error *err)
{
    struct cursor rest = cursor_of_string(getenv(POD_ADDRESSES_VARIABLE) ?: "");
    struct in_addr address;

    for (struct cursor item; cursor_field(&rest, ',', &item);) {
        _auto_free_ char *text = xmemdup(item.data, item.size);

        if (inet_pton(AF_INET, text, &address) == 1) {
            *ret = ntohl(address.s_addr);
            return 0;
        }
    }
    return error_set(err, -EAFNOSUPPORT, "the pod has no IPv4 address, which the pod tier needs");
}

static int capture_traffic(struct error *err)
{
    uint32_t address;

    if (pod_find_address(&address, err) < 0)
        return err->code;
    if (tables_install(err) == 0)
        return 0;
    log_warn("%s; using iptables, with which only the NetworkPolicy stops what is not captured",
             err->message);
    return capture_redirect(address, err);
}

/* So the private key is in no object of Kubernetes', and never leaves the pod. */
static int make_key(struct error *err)
{
    char private_key[PINNED_KEY_SIZE], public_key[PINNED_KEY_SIZE];

    random_hex(private_key, sizeof private_key);
    if (pinned_public_key(private_key, public_key, err) < 0)
        return err->code;

    int r = file_create(AT_FDCWD, PORTER_KEY_FILE, cursor_of_string(private_key), 0444)
                ?: file_set(AT_FDCWD, TERMINATION_MESSAGE, "%s", public_key);
    return r < 0 ? error_system(err, r, "write the porter's key") : 0;
}

int pod_prepare(struct error *err)
{
    int r = file_create(AT_FDCWD, POD_AGENT, embedded_pod_agent(), 0555);

    return r < 0 ? error_system(err, r, "write " POD_AGENT) : capture_traffic(err) ?: make_key(err);
}
