#include "warden/egress_files.h"

#include "base/file.h"
#include "base/hosts.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/program.h"
#include "warden/tls_files.h"
#include "wire/warden.h"

#include <fcntl.h>
#include <openssl/sha.h>

#define KEY_FILE "egress-key"
#define CA_FILE "egress-ca-private.pem"
#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"
#define PEM_SIZE_MAX (4 * MIB)

static int logins_fd = -1;

static int load_fleets_key(const struct cluster_config *config, struct seal_key *ret, struct error *err)
{
    _auto_(buffer_wipe) struct buffer text = {0};

    if (cluster_read_key_text(config, KEY_FILE, &text, err) < 0)
        return err->code;
    SHA256(text.data, text.size, ret->bytes);
    return 0;
}

int egress_key_load(const struct site *site, struct seal_key *ret, struct error *err)
{
    const struct state_folder *state = &site->state;
    _auto_(buffer_wipe) struct buffer bytes = {0};

    if (*site->config->cluster.node)
        return load_fleets_key(&site->config->cluster, ret, err);

    int r = file_read(state->fd, KEY_FILE, KIB, &bytes);

    if (r == -ENOENT) {
        random_bytes(buffer_reserve(&bytes, sizeof *ret), sizeof *ret);
        buffer_commit(&bytes, sizeof *ret);
        r = file_replace(state->fd, KEY_FILE, buffer_cursor(&bytes), 0600);
    }
    if (r < 0)
        return error_system(err, r, "use %s/" KEY_FILE, state->path);
    if (bytes.size != sizeof *ret)
        return error_set(err, -EINVAL,
                         "%s/" KEY_FILE " is damaged: restore it, or delete it and set every secret again",
                         state->path);
    memcpy(ret, bytes.data, sizeof *ret);
    return 0;
}

int egress_extra_roots_load(const struct config *config, struct buffer *out, struct error *err)
{
    const char *path = config->egress.extra_ca;
    _auto_buffer_ struct buffer file = {0};

    if (!*path)
        return 0;

    int r = file_read(AT_FDCWD, path, PEM_SIZE_MAX, &file);
    if (r < 0)
        return error_system(err, r, "read %s (egress.extra_ca)", path);
    if (certificates_read(buffer_cursor(&file), NULL, out) == 0)
        return error_set(
            err, -EINVAL,
            "%s (egress.extra_ca) holds no certificate in PEM form: \"openssl x509\" converts one", path);
    return 0;
}

/* All nodes have the same, since a sandbox that moves goes on trusting it. */
static int load_fleets_authority(const struct cluster_config *config, struct identity *ret, struct error *err)
{
    _auto_(buffer_wipe) struct buffer pem = {0};

    if (cluster_read_identity(config, "egress-ca", &pem, err) < 0)
        return err->code;
    if (identity_read(buffer_cursor(&pem), ret, err) == 0)
        return 0;
    error_prepend(err, "cannot use egress-ca.crt and egress-ca.key in %s", config->credentials);
    return err->code;
}

/* Not the server's own CA: clients outside trust that one, and this one signs for any name. */
static int load_authority(const struct site *site, bool with_key, struct buffer *out, struct error *err)
{
    _auto_(identity_free) struct identity authority = {0};
    const struct cluster_config *cluster = &site->config->cluster;
    int r = *cluster->node ? load_fleets_authority(cluster, &authority, err)
                           : tls_files_load_root(&site->state, CA_FILE, "egress CA", &authority, err);

    return r ?: identity_write(&authority, with_key, out, err);
}

int egress_pems_load(const struct site *site, struct buffer *out, struct error *err)
{
    _auto_(buffer_wipe) struct buffer authority = {0};
    _auto_buffer_ struct buffer roots = {0};
    const char *system_roots = getenv("SSL_CERT_FILE") ?: SYSTEM_ROOTS;
    int r;

    if ((r = load_authority(site, true, &authority, err)) < 0 ||
        (r = egress_extra_roots_load(site->config, &roots, err)) < 0)
        return r;
    if ((r = file_read(AT_FDCWD, system_roots, PEM_SIZE_MAX, &roots)) < 0)
        log_warn("cannot read the host's roots in %s (%s): egress trusts only egress.extra_ca", system_roots,
                 strerror(-r));
    buffer_add_blob(out, buffer_cursor(&authority));
    buffer_add_blob(out, buffer_cursor(&roots));
    return 0;
}

/* One odd mirror must not stop the server. */
static void learn(char presets[PRESETS_SIZE], struct cursor name, struct cursor words)
{
    _auto_free_ char *preset = xmemdup(name.data, name.size);
    _auto_buffer_ struct buffer usable = {0};
    struct error err;

    for (struct cursor word; cursor_field(&words, ' ', &word);) {
        _auto_(hosts_free) struct hosts parsed = {0};
        _auto_free_ char *entry = xmemdup(word.data, word.size);

        if (hosts_add(&parsed, entry, NULL, &err) < 0)
            log_warn("a mirror is left out of @%s: %s", preset, err.message);
        else
            buffer_printf(&usable, "%s%s", usable.size > 0 ? ", " : "", entry);
    }
    if (presets_set(presets, preset, buffer_text(&usable), &err) < 0)
        log_warn("@%s stays empty: %s", preset, err.message);
}

/* They may hold passwords, and workers would inherit them. */
static void forget_installers_variables(void)
{
    for (char **variable = environ; *variable;) {
        char *text = *variable;
        size_t name_length = strcspn(text, "=");

        if (!text[name_length] || (!text_after(text, "PIP_") && !text_after_nocase(text, "npm_config_"))) {
            variable++;
            continue;
        }

        _auto_free_ char *name = xmemdup(text, name_length);
        explicit_bzero(text + name_length + 1, strlen(text + name_length + 1));
        unsetenv(name);
    }
}

static int run_furnish(const struct site *site, struct cursor roots, struct buffer *ret_learned,
                       struct error *err)
{
    _auto_free_ char *base = xasprintf("%s/templates/" BASE_TEMPLATE, site->state.path);

    if ((logins_fd = memory_file((struct cursor){0})) < 0)
        return error_system(err, logins_fd, "make a file for the mirrors' logins");

    _auto_close_ int inherited = fcntl(logins_fd, F_DUPFD, STDERR_FILENO + 1);
    _auto_free_ char *number = xasprintf("%d", inherited);
    if (inherited < 0 || setenv("HUTCH_LOGINS_FD", number, 1) < 0 ||
        setenv("HUTCH_LEARN_MIRRORS", site->config->egress.learn_mirrors ? "yes" : "no", 1) < 0)
        return error_errno(err, "prepare for furnish");
    return program_run_script("furnish", embedded_furnish_script(), base, roots, ret_learned, err);
}

int egress_logins_fd(void)
{
    return logins_fd;
}

int egress_furnish(const struct site *site, char presets[PRESETS_SIZE], struct error *err)
{
    _auto_buffer_ struct buffer roots = {0}, learned = {0};
    int r;

    if ((r = load_authority(site, false, &roots, err)) < 0 ||
        (r = egress_extra_roots_load(site->config, &roots, err)) < 0 ||
        (r = run_furnish(site, buffer_cursor(&roots), &learned, err)) < 0)
        return r;
    forget_installers_variables();
    for (struct cursor rest = buffer_cursor(&learned), name, words; preset_next(&rest, &name, &words);)
        learn(presets, name, words);
    return 0;
}
