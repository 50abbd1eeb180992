/* Builds from an image, an archive, a Dockerfile or a recipe, and the uploads that they read. */
#include "api/e2b/create_options.h"
#include "api/e2b/templates.h"
#include "api/native/handlers.h"
#include "base/image_name.h"
#include "base/text.h"
#include "template/dockerfile/dockerfile.h"
#include "template/recipes.h"
#include "template/uploads.h"

int handle_find_upload(struct request *request, struct error *err)
{
    int r = upload_is_present(request->team, buffer_text(&request->path_name), err);

    return r < 0 ? r : replied(http_reply_json(request->http, 200, json_pack("{sb}", "present", r > 0)));
}

int handle_put_upload(struct request *request, struct error *err)
{
    struct body_source body = request_body(request);

    if (text_after(buffer_text(&request->path_name), RECIPE_UPLOAD_PREFIX))
        return error_set(err, -EINVAL,
                         "uploads named " RECIPE_UPLOAD_PREFIX "* are the server's own: use the file's hash");
    return upload_receive(request->team, buffer_text(&request->path_name), &body.source, err)
               ?: replied(http_reply_empty(request->http, 204));
}

static int read_order(const struct request *request, json_t *order, struct error *err)
{
    static const char *const texts[] = {"image", "archive", "archiveName", "dockerfile", "context", "target"};
    json_t *body = request->body, *args = NULL, *logins = NULL;
    int64_t pool = -1;
    bool pull = false;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *text = NULL;

        if (json_field_string(body, texts[i], &text, err) < 0)
            return err->code;
        if (text)
            json_object_set_new(order, texts[i], json_string(text));
    }
    if (json_field_string_map(body, "args", &args, err) < 0 ||
        json_field_object(body, "logins", &logins, err) < 0 ||
        json_field_bool(body, "pull", &pull, err) < 0 || read_pool_size(request, "pool", &pool, err) < 0)
        return err->code;
    json_object_update_new(order, json_pack("{sO* sO* sb so*}", "args", args, "logins", logins, "pull", pull,
                                            "pool", pool < 0 ? NULL : json_integer(pool)));
    return read_common_order(body, order, err);
}

static int choose_recipe(const struct request *request, json_t *order, struct error *err)
{
    _auto_buffer_ struct buffer names = {0};
    struct template_name name;

    if (template_name_parse(request->team, json_get_text(request->body, "name"), &name, err) < 0)
        return err->code;
    if (recipe_exists(name.name))
        return json_object_set_new(order, "recipe", json_string(name.name));
    recipes_list(&names);
    return error_set(err, -EINVAL,
                     "name an image or a Dockerfile to build %s from: the server has recipes only for %s",
                     name.name, buffer_text(&names));
}

/* What is wrong on its face is refused before there is a build. */
static int check_origin(const struct request *request, json_t *order, struct error *err)
{
    const json_t *image = json_object_get(order, "image"), *archive = json_object_get(order, "archive"),
                 *dockerfile = json_object_get(order, "dockerfile");
    _auto_(dockerfile_free) struct dockerfile file = {0};
    char path[UPLOAD_PATH_SIZE];
    struct image_name name;

    if (!!image + !!archive + !!dockerfile > 1)
        return error_set(err, -EINVAL, "image, archive and dockerfile exclude each other: give one");
    if (image)
        return image_name_parse(json_string_value(image), &name, err);
    if (archive)
        return upload_path(json_string_value(archive), path, err);
    if (dockerfile)
        return dockerfile_parse(cursor_of_string(json_string_value(dockerfile)),
                                json_object_get(order, "args"), json_get_text(order, "target"), &file,
                                err) < 0
                   ? (err->code = -EINVAL)
                   : 0;
    return choose_recipe(request, order, err);
}

int handle_build(struct request *request, struct error *err)
{
    static const char *const known[] = {
        "name",   "tags",  "cpuCount", "memoryMB",    "pool",       "startCmd", "readyCmd", "force",  "pull",
        "logins", "image", "archive",  "archiveName", "dockerfile", "context",  "args",     "target", NULL};
    _auto_json_ json_t *order = json_object();
    _auto_buffer_ struct buffer text = {0};
    char id[BUILD_ID_SIZE];

    if (http_request_read_all(request->http, BUILD_ORDER_SIZE_MAX, &text, err) < 0 ||
        request_parse_json(request, buffer_cursor(&text), err) < 0 ||
        refuse_other_fields(request->body, "", known, err) < 0 || read_order(request, order, err) < 0 ||
        check_origin(request, order, err) < 0)
        return err->code;

    /* Whoever asks for a recipe as it is may as well follow the build that is under way. */
    const struct build *build =
        json_object_size(request->body) == 1
            ? recipe_build_under_way(request->team, json_get_text(request->body, "name"))
            : NULL;
    if (!build && (register_build(request, json_object_get(order, "recipe") ? BUILD_OF_RECIPE : BUILD_OF_OWN,
                                  id, err) < 0 ||
                   build_start(id, order, err) < 0))
        return err->code;
    build = build ?: build_find(id);
    return replied(http_reply_json(
        request->http, 202, json_pack("{ss ss}", "templateID", build->template_id, "buildID", build->id)));
}

int handle_cancel_build(struct request *request, struct error *err)
{
    const char *id = buffer_text(&request->path_name);
    const struct build *build = build_find(id);

    if (!build || !text_equal(json_get_text(build->record, "team"), request->team))
        return error_set(err, -ENOENT, "build \"%.100s\" was not found", id);
    if (check_may_change(request, build->template_id, err) < 0)
        return err->code;
    build_cancel(id, "the build was cancelled");
    return replied(http_reply_empty(request->http, 204));
}
