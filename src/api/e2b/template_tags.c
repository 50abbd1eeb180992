#include "api/e2b/handlers.h"
#include "api/e2b/templates.h"
#include "base/text.h"

void add_tag(json_t *tags, const char *name)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (text_equal(json_string_value(json_array_get(tags, i)), name))
            return;
    json_array_append_new(tags, json_string(name));
}

int read_tags(const json_t *body, json_t *out, struct error *err)
{
    char name[SNAPSHOT_NAME_SIZE];
    json_t *given = NULL;

    if (json_field_array(body, "tags", &given, err) < 0)
        return err->code;
    if (json_array_size(given) > TAGS_MAX)
        return error_set(err, -EINVAL, "a template may have %d tags", TAGS_MAX);
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (tag_name_parse(json_string_value(json_array_get(given, i)) ?: "", name, err) < 0)
            return err->code;
        add_tag(out, name);
    }
    return 0;
}

static int read_body(struct request *request, const char *field, const char **ret_name, json_t *tags,
                     struct error *err)
{
    *ret_name = "";
    if (request_read_json(request, err) < 0 || json_field_string(request->body, field, ret_name, err) < 0 ||
        read_tags(request->body, tags, err) < 0)
        return err->code;
    return json_array_size(tags) > 0 && **ret_name
               ? 0
               : error_set(err, -EINVAL, "%s and at least one tag are needed", field);
}

int handle_assign_tags(struct request *request, struct error *err)
{
    _auto_template_ struct sandbox_template *version = NULL;
    _auto_json_ json_t *tags = json_array();
    const char *target;

    if (read_body(request, "target", &target, tags, err) < 0 ||
        catalog_resolve(request->team, target, &version, err) < 0 ||
        check_may_change(request, template_text(version, "templateID"), err) < 0 ||
        catalog_assign(template_text(version, "templateID"), tags, version, -1, err) < 0)
        return err->code;
    return replied(http_reply_json(request->http, 201,
                                   json_pack("{ss sO}", "buildID", public_build_id(version), "tags", tags)));
}

int handle_remove_tags(struct request *request, struct error *err)
{
    _auto_json_ json_t *tags = json_array();
    struct catalog_entry *entry;
    char id[CATALOG_ID_SIZE];
    const char *name;

    if (read_body(request, "name", &name, tags, err) < 0 || find_template(request, name, &entry, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (text_equal(json_string_value(json_array_get(tags, i)), DEFAULT_TAG))
            return error_set(err, -EINVAL,
                             "the tag " DEFAULT_TAG
                             " cannot be removed: delete the template, or give that tag to another build");
    text_copy(id, sizeof id, entry->id);
    return check_may_change(request, id, err) ?: catalog_remove_tags(id, tags, err) ?: replied(http_reply_empty(request->http, 204));
}

int handle_list_tags(struct request *request, struct error *err)
{
    struct catalog_entry *entry;

    if (find_template(request, buffer_text(&request->path_name), &entry, err) < 0)
        return err->code;

    json_t *tags = json_array();
    list_for_each (struct tag, tag, &entry->tags, link)
        json_array_append_new(tags, json_pack("{ss ss so}", "tag", tag->name, "buildID",
                                              public_build_id(tag->version), "createdAt",
                                              json_time(tag->assigned_at_ms)));
    return replied(http_reply_json(request->http, 200, tags));
}
