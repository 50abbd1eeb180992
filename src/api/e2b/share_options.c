#include "api/e2b/share_options.h"

#include "api/e2b/handlers.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/shares.h"
#include "wire/share.h"

static int read_line(struct cursor line, json_t *taken, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    char id[SANDBOX_ID_SIZE] = "";

    if (!cursor_copy(&line, id, sizeof id - 1) || !id_is_valid(id, sizeof id) || !cursor_accept(&line, ":"))
        return error_set(err, -EINVAL,
                         SHARES_KEY
                         " must have a line of ID:PATH for each folder, as \"hutch run\" writes it");

    _auto_free_ char *given = xmemdup(line.data, line.size);
    if (read_mount_path(given, taken, &path, err) < 0)
        return err->code;
    json_array_append_new(taken, json_pack("{ss ss}", "id", id, "path", buffer_text(&path)));
    return 0;
}

/* All are checked first, so that a slip uses none of them up. */
static int take_offers(struct create_order *order, const char *text, struct error *err)
{
    _auto_json_ json_t *mounts = json_copy(order->options.volumes);

    for (struct cursor rest = cursor_of_string(text), line; cursor_field(&rest, '\n', &line);) {
        if (line.size > 0 && read_line(line, mounts, err) < 0)
            return err->code;
        if (json_array_size(mounts) > ATTACHMENTS_MAX)
            return error_set(err, -EINVAL, "a sandbox may have %d shared folders and volumes",
                             ATTACHMENTS_MAX);
    }
    for (size_t i = json_array_size(order->options.volumes); i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);

        if (share_take(&order->options, order->from, json_get_text(mount, "id"), json_get_text(mount, "path"),
                       err) < 0)
            return err->code;
    }
    return 0;
}

static int inherit(struct create_order *order, json_t *shares, struct error *err)
{
    if (json_array_size(shares) + json_array_size(order->options.volumes) > ATTACHMENTS_MAX)
        return error_set(err, -EINVAL, "a sandbox may have %d shared folders and volumes", ATTACHMENTS_MAX);
    for (size_t i = 0; i < json_array_size(shares); i++) {
        _auto_buffer_ struct buffer unused = {0};

        if (read_mount_path(json_get_text(json_array_get(shares, i), "path"), order->options.volumes, &unused,
                            err) < 0)
            return err->code;
    }
    order->options.shares = shares_hold(shares);
    return shares_check_copying(shares, err);
}

/* The caller's own variables win. */
static void spare_git(struct sandbox_options *options)
{
    static const char *const settings[][2] = {
        {"core.checkStat", "minimal"},   /* or it reads each file whose owner is not the one in its index */
        {"core.untrackedCache", "true"}, /* it goes into the index, so not into one that is the host's */
    };
    size_t count = shares_have_mode(options->shares, SHARE_IN_PLACE) ? 1 : ARRAY_SIZE(settings);

    if (json_object_get(options->envs, "GIT_CONFIG_COUNT"))
        return;
    json_object_set_new(options->envs, "GIT_CONFIG_COUNT", json_sprintf("%zu", count));
    for (size_t i = 0; i < count; i++) {
        _auto_free_ char *key = xasprintf("GIT_CONFIG_KEY_%zu", i),
                         *value = xasprintf("GIT_CONFIG_VALUE_%zu", i);

        json_object_update_new(options->envs,
                               json_pack("{ss ss}", key, settings[i][0], value, settings[i][1]));
    }
}

int read_shares(struct create_order *order, struct error *err)
{
    const char *text = json_string_value(json_object_get(order->options.metadata, SHARES_KEY));
    int r = text            ? take_offers(order, text, err)
            : order->origin ? inherit(order, order->origin->options.shares, err)
                            : 0;

    if (r < 0 || !order->options.shares)
        return r;
    for (size_t i = 0; i < json_array_size(order->options.shares); i++) {
        if (share_check_tier(order->isolation, share_mode_of(json_array_get(order->options.shares, i)), err) <
            0) {
            const struct error why = *err;

            return error_set(err, -ENOSYS, "%.200s: set hutch.isolation to container, or copy the folder",
                             why.message);
        }
    }
    if (text && !json_object_get(json_object_get(order->from->details, "env"), "GIT_CONFIG_COUNT"))
        spare_git(&order->options);
    return 0;
}
