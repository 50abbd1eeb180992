#include "base/base64.h"
#include "images/parcels/parcels.h"
#include "images/registry/manifest.h"

typedef int parcel_work(struct repository *repository, const json_t *order, json_t *result,
                        struct error *err);

int order_key(const json_t *order, struct transit_key *ret, struct error *err)
{
    _auto_(buffer_wipe) struct buffer bytes = {0};

    if (!base64_decode(&bytes, cursor_of_string(order_text(order, "key"))) || bytes.size != sizeof *ret)
        return error_set(err, -EINVAL, "the order has no key");
    memcpy(ret, bytes.data, sizeof *ret);
    return 0;
}

static int run(parcel_work *work, const char *actions, const json_t *order, json_t *result, struct error *err)
{
    _auto_(repository_close) struct repository repository = {0};

    if (repository_open(order, &repository, err) < 0)
        return err->code;
    repository.actions = actions;
    repository.address.tls = !json_is_true(json_object_get(order, "is_plain"));
    repository.address.tls |= !web_is_insecure(&repository.web, &repository.address);
    if (work(&repository, order, result, err) < 0)
        return error_make_printable(err);
    json_object_set_new(result, "is_plain", json_boolean(!repository.address.tls));
    return 0;
}

static int push_part(const json_t *order, json_t *result, struct error *err)
{
    return run(parcel_push_part, "pull,push", order, result, err);
}

static int push(const json_t *order, json_t *result, struct error *err)
{
    return run(parcel_push, "pull,push", order, result, err);
}

static int pull(const json_t *order, json_t *result, struct error *err)
{
    return run(parcel_pull, "pull", order, result, err);
}

static int pull_part(const json_t *order, json_t *result, struct error *err)
{
    return run(parcel_pull_part, "pull", order, result, err);
}

static int remove_parcel(const json_t *order, json_t *result, struct error *err)
{
    return run(parcel_remove, "pull,push,delete", order, result, err);
}

static int push_image(const json_t *order, json_t *result, struct error *err)
{
    return run(pod_push_image, "pull,push", order, result, err);
}

const struct images_command parcel_commands[] = {
    {"push-part", push_part},
    {"push-parcel", push},
    {"pull-parcel", pull},
    {"pull-part", pull_part},
    {"delete-parcel", remove_parcel},
    {"push-image", push_image},
    {0},
};
