#include "base/file.h"
#include "base/memory.h"
#include "images/site/layer.h"
#include "images/site/marks.h"
#include "images/site/site.h"
#include "images/site/sources.h"
#include "images/site/view.h"

#define SUDO_PATH "usr/bin/sudo"

struct ingredients {
    struct buffer resolver, hosts, hostname, roots, host_roots, sudoers, apt, profile, pip, npm, apt_mirrors;
};

static void ingredients_free(struct ingredients *site)
{
    struct buffer *all[] = {&site->resolver,   &site->hosts,   &site->hostname,   &site->roots,
                            &site->host_roots, &site->sudoers, &site->apt,        &site->profile,
                            &site->pip,        &site->npm,     &site->apt_mirrors};

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        buffer_free(all[i]);
}

static int ingredients_read(const char *folder, struct ingredients *ret, struct error *err)
{
    const struct {
        const char *name;
        struct buffer *content;
        bool is_optional;
    } files[] = {{"resolv.conf", &ret->resolver, false},  {"hosts", &ret->hosts, false},
                 {"hostname", &ret->hostname, false},     {"roots.crt", &ret->roots, false},
                 {"sudoers", &ret->sudoers, false},       {"apt.conf", &ret->apt, false},
                 {"profile.sh", &ret->profile, false},    {"host-roots.crt", &ret->host_roots, true},
                 {"pip.conf", &ret->pip, true},           {"npmrc", &ret->npm, true},
                 {"apt-mirrors", &ret->apt_mirrors, true}};
    _auto_close_ int top = view_open(folder, err);

    if (top < 0)
        return top;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        int r = file_read(top, files[i].name, VIEW_FILE_SIZE_MAX, files[i].content);

        if (r < 0 && !(r == -ENOENT && files[i].is_optional))
            return error_system(err, r, "read %s/%s, which the server writes at its start", folder,
                                files[i].name);
    }
    return 0;
}

static void add_file(struct layer *layer, const char *path, const struct buffer *content)
{
    layer_add(layer, path, S_IFREG | 0644, buffer_cursor(content));
}

static void end_line(struct buffer *text)
{
    if (text->size > 0 && text->data[text->size - 1] != '\n')
        buffer_add_u8(text, '\n');
}

static bool read_bundle(int tree, const char *path, struct buffer *ret)
{
    if (view_read(tree, path, ret) && text_holds(buffer_cursor(ret), "-----BEGIN "))
        return true;
    buffer_truncate(ret, 0);
    return false;
}

/* The first is always there, since SSL_CERT_FILE names it. */
static void add_bundles(struct layer *layer, const struct ingredients *site)
{
    static const char *const paths[] = {
        SITE_BUNDLE_PATH,
        "etc/ssl/cert.pem",                                 /* Alpine */
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat */
        "etc/pki/tls/certs/ca-bundle.crt",
        "etc/pki/tls/cert.pem",
        "etc/ssl/ca-bundle.pem", /* SUSE */
    };
    _auto_buffer_ struct buffer usual = {0};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        _auto_buffer_ struct buffer bundle = {0};

        if (!read_bundle(layer->tree, paths[i], &bundle))
            continue;
        end_line(&bundle);
        buffer_add_cursor(&bundle, buffer_cursor(&site->roots));
        layer_add_version(layer, paths[i], buffer_cursor(&bundle));
        if (usual.size == 0)
            buffer_add_cursor(&usual, buffer_cursor(&bundle));
    }
    if (usual.size == 0) {
        buffer_add_cursor(&usual, buffer_cursor(&site->host_roots));
        buffer_add_cursor(&usual, buffer_cursor(&site->roots));
    }
    add_file(layer, SITE_BUNDLE_PATH, &usual);
    add_file(layer, SITE_ROOTS_PATH, &site->roots);
}

static bool has_setting(const struct buffer *file, const char *name)
{
    for (struct cursor rest = buffer_cursor(file), line; line_next(&rest, &line);) {
        line = cursor_trim(line);
        cursor_accept(&line, "\xEF\xBB\xBF");
        if (cursor_accept(&line, name))
            return true;
    }
    return false;
}

static bool chooses_index(const struct buffer *file)
{
    return has_setting(file, "index-url") || has_setting(file, "index_url") || has_setting(file, "no-index");
}

/* pip reads both files, and refuses one that has a section twice. */
static void add_pip_mirrors(struct layer *layer, const struct buffer *mirrors)
{
    _auto_buffer_ struct buffer usual = {0}, spare = {0};
    bool has_usual = view_read(layer->tree, SITE_PIP_PATH, &usual);
    bool has_spare = view_read(layer->tree, SITE_SPARE_PIP_PATH, &spare);

    if (mirrors->size > 0 && !(has_usual && has_spare) && !chooses_index(&usual) && !chooses_index(&spare))
        add_file(layer, has_usual ? SITE_SPARE_PIP_PATH : SITE_PIP_PATH, mirrors);
}

/* Of two lines for the same scope, the later holds. */
static void add_npm_mirrors_at(struct layer *layer, const char *path, const struct buffer *mirrors)
{
    _auto_buffer_ struct buffer own = {0}, both = {0};

    view_read(layer->tree, path, &own);
    if (mirrors->size == 0 || has_setting(&own, "registry"))
        return;
    buffer_add_cursor(&both, buffer_cursor(mirrors));
    buffer_add_cursor(&both, buffer_cursor(&own));
    layer_add_version(layer, path, buffer_cursor(&both));
}

/* Where npm looks depends on who packaged it. */
static void add_npm_mirrors(struct layer *layer, const struct buffer *mirrors)
{
    add_npm_mirrors_at(layer, "etc/npmrc", mirrors);
    if (view_has_folder(layer->tree, "usr/local/lib/node_modules/npm"))
        add_npm_mirrors_at(layer, "usr/local/etc/npmrc", mirrors);
    if (view_has_folder(layer->tree, "usr/lib/node_modules/npm"))
        add_npm_mirrors_at(layer, SITE_USR_NPM_PATH, mirrors);
}

static void add_apt_mirrors(struct layer *layer, const struct buffer *mirrors)
{
    _auto_json_ json_t *paths = sources_list(layer->tree), *originals = json_object();
    json_t *path;
    size_t i;

    json_array_foreach (paths, i, path) {
        _auto_buffer_ struct buffer own = {0}, redirected = {0};

        if (view_read(layer->tree, json_string_value(path), &own) &&
            sources_redirect(buffer_cursor(&own), buffer_cursor(mirrors), originals, &redirected))
            layer_add_version(layer, json_string_value(path), buffer_cursor(&redirected));
    }
}

static void plan_site(struct layer *layer, const struct ingredients *site)
{
    layer_add_mount_point(layer, "dev");
    layer_add_mount_point(layer, "proc");
    layer_add_mount_point(layer, "sys");
    add_file(layer, "etc/resolv.conf", &site->resolver);
    add_file(layer, "etc/hosts", &site->hosts);
    add_file(layer, "etc/hostname", &site->hostname);
    add_bundles(layer, site);
    if (view_has_folder(layer->tree, "etc/sudoers.d"))
        layer_add(layer, SITE_SUDOERS_PATH, S_IFREG | 0440, buffer_cursor(&site->sudoers));
    if (view_has_folder(layer->tree, "etc/apt/apt.conf.d"))
        add_file(layer, SITE_APT_PATH, &site->apt);
    if (view_has_folder(layer->tree, "etc/profile.d"))
        add_file(layer, "etc/profile.d/00-hutch.sh", &site->profile);
    add_pip_mirrors(layer, &site->pip);
    add_npm_mirrors(layer, &site->npm);
    add_apt_mirrors(layer, &site->apt_mirrors);
}

/* gVisor has no setuid, so the agent takes sudo's place and runs the real one. */
static void plan_gvisor(struct layer *layer, const char *agent)
{
    _auto_free_ char *place = view_resolve(layer->tree, SUDO_PATH, false);
    _auto_buffer_ struct buffer sudo = {0};
    struct stat status;

    layer_add_mount_point(layer, ".hutch");
    if (*agent && place && view_stat(layer->tree, place, &status) == 0 && S_ISREG(status.st_mode) &&
        view_read(layer->tree, place, &sudo) &&
        layer_add(layer, place, S_IFLNK | 0777, cursor_of_string(agent)))
        layer_add_at_top(layer, ".hutch-sudo", S_IFREG | 0755, buffer_cursor(&sudo));
}

int site_furnish(const json_t *order, json_t *result, struct error *err)
{
    _auto_(ingredients_free) struct ingredients ingredients = {0};
    _auto_close_ int tree = view_open(order_text(order, "tree"), err);
    _auto_(layer_free) struct layer site = {.tree = tree}, gvisor = {.tree = tree};
    const char *gvisor_into = order_text(order, "gvisor_into");
    bool changed = false;

    if (tree < 0 || ingredients_read(order_text(order, "site"), &ingredients, err) < 0)
        return err->code;
    plan_site(&site, &ingredients);
    if (layer_write(&site, order_text(order, "into"), &changed, err) < 0)
        return err->code;
    if (*gvisor_into) {
        plan_gvisor(&gvisor, order_text(order, "gvisor_sudo"));
        if (layer_write(&gvisor, gvisor_into, &changed, err) < 0)
            return err->code;
    }
    json_object_set_new(result, "changed", json_boolean(changed));
    return 0;
}
