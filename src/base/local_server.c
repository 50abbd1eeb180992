#include "base/local_server.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <fcntl.h>

#define CLIENT_FILE_VERSION 1

int local_server_publish(int state_fd, const struct local_server *server, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *document =
        json_pack("{si ss ss ss ss}", "version", CLIENT_FILE_VERSION, "public_url", server->public_url,
                  "local_url", server->local_url, "domain", server->domain, "api_key", server->api_key);

    json_write(&text, document);

    int r = file_replace(state_fd, STATE_CLIENT_FILE, buffer_cursor(&text), 0600);
    return r < 0 ? error_system(err, r, "write %s in the state folder", STATE_CLIENT_FILE) : 0;
}

static int check_running(int state_fd)
{
    _auto_close_ int fd = openat(state_fd, STATE_PID_FILE, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0)
        return -errno;
    return lock.l_type == F_UNLCK ? -ENOENT : 0;
}

static bool copy_field(const json_t *document, const char *name, char *to, size_t size)
{
    const char *value = json_string_value(json_object_get(document, name));

    return value && text_copy(to, size, value);
}

int local_server_find(const char *state_dir, struct local_server *ret, struct error *err)
{
    _auto_close_ int state_fd = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *document = NULL;

    int r = state_fd < 0 ? -errno : check_running(state_fd);
    if (r == -ENOENT)
        return error_set(err, r, "no server is running from %s: start one with \"sudo hutch serve\"",
                         state_dir);
    if (r == 0 && (r = file_read(state_fd, STATE_CLIENT_FILE, 64 * KIB, &text)) == -ENOENT)
        return error_set(err, -EAGAIN, "the server in %s is still starting: try again when it is ready",
                         state_dir);
    if (r == -EACCES)
        return error_set(err, r, "only root may read the server's key in %s: use sudo", state_dir);
    if (r < 0)
        return error_system(err, r, "read the server's settings in %s", state_dir);

    if (json_parse(buffer_cursor(&text), &document, err) < 0 ||
        !copy_field(document, "public_url", ret->public_url, sizeof ret->public_url) ||
        !copy_field(document, "local_url", ret->local_url, sizeof ret->local_url) ||
        !copy_field(document, "domain", ret->domain, sizeof ret->domain) ||
        !copy_field(document, "api_key", ret->api_key, sizeof ret->api_key))
        return error_set(err, -EINVAL, "%s/%s is damaged: restart the server", state_dir, STATE_CLIENT_FILE);
    return 0;
}
