#include "cli/client/share.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define ANSWER_S 20
#define TRIES 50
#define RETRY_US 100000

/* Only root can make a socket in that folder, and only the server that is on this machine has one there. */
static int knock(const char *door, struct error *err)
{
    _auto_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = ANSWER_S};
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!*door || strlen(door) >= DOOR_NAME_SIZE || door[strspn(door, "0123456789abcdef-")])
        return error_set(err, -EOPNOTSUPP, "the server cannot mount folders");
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return error_errno(err, "make a socket");
    snprintf(address.sun_path, sizeof address.sun_path, SHARE_DOORS "/%s", door);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_set(err, -EOPNOTSUPP, "the server is not on this machine");
    return take_fd(&fd);
}

/* A door that is busy hangs up. */
static int offer(const char *door, int folder_fd, enum share_mode mode, struct share_receipt *ret,
                 struct error *err)
{
    const struct share_offer message = {SHARE_VERSION, mode};

    for (int try = 1;; try++) {
        _auto_close_ int fd = knock(door, err);

        if (fd < 0)
            return fd;

        int r = message_send(fd, &message, sizeof message, &folder_fd, 1)
                    ?: message_receive(fd, ret, sizeof *ret, NULL, 0);
        if (r == 0)
            return 0;
        if ((r != -EPIPE && r != -ECONNRESET) || try == TRIES)
            return error_system(err, r, "hand the folder to the server");
        usleep(RETRY_US);
    }
}

int share_folder(const struct endpoint *server, const char *isolation, int folder_fd, enum share_mode mode,
                 const char *guest_path, json_t *metadata, struct error *err)
{
    _auto_json_ json_t *about = NULL;
    struct share_receipt receipt;
    enum isolation tier = ISOLATION_AUTO;

    if (strchr(guest_path, '\n'))
        return error_set(err, -EINVAL, "a folder cannot be mounted at a path with a line break");
    if (endpoint_call(server, "GET", "/hutch/v1/server", NULL, &about, err) < 0)
        return err->code;
    /* A name that is no tier's is for the create to refuse. */
    if (!isolation || (isolation_parse(isolation, &tier) && tier == ISOLATION_AUTO))
        isolation_parse(reply_text(json_object_get(about, "isolation"), "default"), &tier);
    if ((tier != ISOLATION_AUTO && share_check_tier(tier, mode, err) < 0) ||
        offer(reply_text(about, "share_door"), folder_fd, mode, &receipt, err) < 0)
        return err->code;
    if (receipt.error.code < 0)
        return error_set(err, receipt.error.code, "%.*s", ERROR_MESSAGE_SIZE - 1, receipt.error.message);

    _auto_free_ char *line = xasprintf("%.*s:%s\n", SANDBOX_ID_SIZE - 1, receipt.id, guest_path);
    _auto_json_ json_t *as_text = json_text(line);
    json_object_set_new(metadata, SHARES_KEY,
                        json_sprintf("%s%s", reply_text(metadata, SHARES_KEY), json_string_value(as_text)));
    return 0;
}
