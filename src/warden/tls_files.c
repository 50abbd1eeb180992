#include "warden/tls_files.h"

#include "base/file.h"
#include "fleet/credentials.h"

#include <fcntl.h>

#define CA_PRIVATE_FILE "ca-private.pem"

int tls_files_load_given(const struct config *config, struct buffer *pem, struct error *err)
{
    _auto_(identity_free) struct identity identity = {0};
    const char *paths[] = {config->tls_certificate, config->tls_key};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        _auto_buffer_ struct buffer file = {0};
        int r = file_read(AT_FDCWD, paths[i], MIB, &file);

        if (r < 0)
            return error_system(err, r, "read %s (%s)", paths[i], i == 0 ? "tls.certificate" : "tls.key");

        struct cursor text = buffer_cursor(&file);
        cursor_accept(&text, "\xEF\xBB\xBF");
        /* One file may hold both. */
        if (i == 0 || strcmp(paths[0], paths[1]) != 0)
            buffer_add_cursor(pem, text);
        buffer_add_u8(pem, '\n');
    }

    int r = identity_read(buffer_cursor(pem), &identity, err);
    if (r < 0)
        error_prepend(err, "cannot use tls.certificate %s with tls.key %s", paths[0], paths[1]);
    return r;
}

int tls_files_load_root(const struct state_folder *state, const char *name, const char *role,
                        struct identity *ret, struct error *err)
{
    _auto_(buffer_wipe) struct buffer pem = {0};
    int r = file_read(state->fd, name, MIB, &pem);

    if (r == -ENOENT) {
        if ((r = identity_make_root(role, ret, err)) < 0 || (r = identity_write(ret, true, &pem, err)) < 0)
            return r;
        r = file_replace(state->fd, name, buffer_cursor(&pem), 0600);
    } else if (r == 0 && identity_read(buffer_cursor(&pem), ret, err) < 0) {
        error_prepend(err, "%s/%s is damaged (delete it to get a new CA)", state->path, name);
        return err->code;
    }
    return r < 0 ? error_system(err, r, "use %s/%s", state->path, name) : 0;
}

static int load_root(const struct state_folder *state, struct identity *ret, struct error *err)
{
    _auto_buffer_ struct buffer public = {0};
    int r;

    if ((r = tls_files_load_root(state, CA_PRIVATE_FILE, "local CA", ret, err)) < 0 ||
        (r = identity_write(ret, false, &public, err)) < 0)
        return r;
    r = state_file_refresh(state->fd, STATE_CA_FILE, buffer_cursor(&public), 0644);
    return r < 0 ? error_system(err, r, "write %s/%s", state->path, STATE_CA_FILE) : 0;
}

int tls_files_load(const struct site *site, struct buffer *ret_pem, bool *ret_is_issuer, struct error *err)
{
    _auto_(identity_free) struct identity root = {0}, issuer = {0};
    const char *hosts[] = {site->config->public_url.host, site->config->domain.host, NULL};
    int r;

    if (*site->config->cluster.node)
        return credentials_read(&site->config->cluster, ret_pem, err);
    *ret_is_issuer = !site->config->tls_certificate[0];
    if (!*ret_is_issuer)
        return tls_files_load_given(site->config, ret_pem, err);
    if ((r = load_root(&site->state, &root, err)) < 0 ||
        (r = identity_make_issuer(&root, hosts, &issuer, err)) < 0)
        return r;
    return identity_write(&issuer, true, ret_pem, err);
}
