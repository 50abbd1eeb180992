/* The three calls with which the SDKs get a build going. */
#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "api/e2b/templates.h"
#include "api/upload_url.h"
#include "base/text.h"
#include "template/plan_e2b.h"
#include "template/uploads.h"

#define COMMAND_SIZE_MAX (64 * KIB)

static int read_size(const struct request *request, json_t *limits, struct error *err)
{
    const struct limits *most = &request->server->config.ceilings;
    const struct {
        const char *field, *name, *setting;
        uint64_t unit, least, most;
    } sizes[] = {
        {"cpuCount", "millicpus", "sandbox.max_cpus", 1000, LEAST_MILLICPUS, most->millicpus},
        {"maxCpuCount", "max_millicpus", "sandbox.max_cpus", 1000, LEAST_MILLICPUS, most->millicpus},
        {"memoryMB", "memory", "sandbox.max_memory", MIB, LEAST_MEMORY, most->memory},
        {"maxMemoryMB", "max_memory", "sandbox.max_memory", MIB, LEAST_MEMORY, most->memory},
        {"minFreeDiskMb", "disk", "sandbox.max_disk", MIB, 0, most->disk},
    };

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        const json_t *given = json_object_get(request->body, sizes[i].field);
        double unit = (double)sizes[i].unit, value = json_number_value(given) * unit;

        if (!given || json_is_null(given))
            continue;
        if (!json_is_number(given) || value < (double)sizes[i].least || value > (double)sizes[i].most)
            return error_set(err, -EINVAL, "%s must be a number from %.10g to %.10g, the server's %s",
                             sizes[i].field, (double)sizes[i].least / unit, (double)sizes[i].most / unit,
                             sizes[i].setting);
        json_object_set_new(limits, sizes[i].name, json_integer((json_int_t)value));
    }

    const struct limits usual = limits_of_request(limits);
    if ((uint64_t)(json_get_integer(limits, "max_millicpus") ?: INT64_MAX) < usual.millicpus ||
        (uint64_t)(json_get_integer(limits, "max_memory") ?: INT64_MAX) < usual.memory)
        return error_set(err, -EINVAL, "maxCpuCount and maxMemoryMB must be at least cpuCount and memoryMB");
    return 0;
}

int register_build(const struct request *request, enum build_kind kind, char ret_id[BUILD_ID_SIZE],
                   struct error *err)
{
    _auto_json_ json_t *tags = json_array(), *limits = json_object();
    struct template_name name;
    const char *text = "";

    if (json_field_string(request->body, "alias", &text, err) < 0 ||
        json_field_string(request->body, "name", &text, err) < 0 ||
        template_name_parse(request->team, text, &name, err) < 0 || read_tags(request->body, tags, err) < 0 ||
        read_size(request, limits, err) < 0)
        return err->code;
    if (text_equal(name.name, BASE_TEMPLATE) && kind != BUILD_OF_RECIPE)
        return error_set(err, -EACCES,
                         "base is the server's own template: choose another name, or renew it with \"hutch "
                         "template build base\"");
    if (check_may_change(request, name.name, err) < 0)
        return err->code;
    if (name.has_tag || kind != BUILD_OF_SDK || json_array_size(tags) == 0)
        add_tag(tags, name.tag);
    return build_register(request->team, name.name, tags, limits, ret_id, err);
}

int handle_request_build(struct request *request, struct error *err)
{
    static const char *const known[] = {"name",     "alias",       "tags",        "teamID",        "cpuCount",
                                        "memoryMB", "maxCpuCount", "maxMemoryMB", "minFreeDiskMb", NULL};
    char id[BUILD_ID_SIZE];

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        register_build(request, BUILD_OF_SDK, id, err) < 0)
        return err->code;

    const struct build *build = build_find(id);
    const struct catalog_entry *entry = catalog_find(request->team, build->template_id);
    const char *name = json_get_text(build->record, "name");

    return replied(http_reply_json(request->http, 202,
                                   json_pack("{ss ss sb s[o] s[s] sO}", "templateID", build->template_id,
                                             "buildID", id, "public", entry && entry->is_public, "names",
                                             json_sprintf("%s/%s", request->team, name), "aliases", name,
                                             "tags", json_object_get(build->record, "tags"))));
}

int handle_upload_link(struct request *request, struct error *err)
{
    const char *name = buffer_text(&request->path_item);
    struct catalog_entry *entry;
    int r = find_template(request, buffer_text(&request->path_name), &entry, err)
                ?: upload_is_present(request->team, name, err);

    /* A client may want to upload again what is there. */
    return r < 0 ? r
                 : replied(http_reply_json(
                       request->http, 201,
                       json_pack("{sb so}", "present", r > 0, "url", upload_url_make(request, name))));
}

int read_common_order(const json_t *body, json_t *order, struct error *err)
{
    static const char *const commands[] = {"startCmd", "readyCmd"};
    bool force = false;

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        const char *text = NULL;

        if (json_field_string(body, commands[i], &text, err) < 0)
            return err->code;
        if (text && strlen(text) > COMMAND_SIZE_MAX)
            return error_set(err, -EINVAL, "%s may have %llu KiB: put the text in a file", commands[i],
                             COMMAND_SIZE_MAX / KIB);
        if (text)
            json_object_set_new(order, commands[i], json_string(text));
    }
    if (json_field_bool(body, "force", &force, err) < 0)
        return err->code;
    json_object_set_new(order, "force", json_boolean(force));
    return 0;
}

int handle_start_build(struct request *request, struct error *err)
{
    static const char *const known[] = {
        "fromImage", "fromTemplate", "fromImageRegistry", "steps", "startCmd", "readyCmd", "force", NULL};
    const char *image = "", *name = "";
    json_t *login = NULL, *steps = NULL;
    _auto_json_ json_t *order = json_object();
    struct build *build;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "fromImage", &image, err) < 0 ||
        json_field_string(request->body, "fromTemplate", &name, err) < 0 ||
        json_field_object(request->body, "fromImageRegistry", &login, err) < 0 ||
        json_field_array(request->body, "steps", &steps, err) < 0 || e2b_steps_check(steps, err) < 0 ||
        read_common_order(request->body, order, err) < 0 || find_build(request, &build, err) < 0 ||
        check_may_change(request, build->template_id, err) < 0)
        return err->code;
    if (*image && *name)
        return error_set(err, -EINVAL, "fromImage and fromTemplate exclude each other: give one");
    json_object_update_new(order, json_pack("{ss ss sO* so}", "fromImage", image, "fromTemplate", name,
                                            "fromImageRegistry", login, "steps",
                                            json_incref(steps) ?: json_array()));
    return build_start(build->id, order, err) ?: replied(http_reply_empty(request->http, 202));
}
