#include "images/registry/candidates.h"

#include "base/text.h"
#include "images/images.h"
#include "images/registry/manifest.h"

#define NAME_LENGTH_MAX 512

/* A candidate is a copy of its entry with these added, so that a platform can be picked among candidates. */
#define ID "hutch.id"
#define NAMES "hutch.names"

void candidates_add(json_t *candidates, const char *id, const json_t *names, json_t *entry)
{
    json_t *candidate = json_object(), *usable = json_array();

    for (size_t i = 0; i < json_array_size(names); i++) {
        size_t length = json_string_length(json_array_get(names, i));

        if (length > 0 && length <= NAME_LENGTH_MAX)
            json_array_append(usable, json_array_get(names, i));
    }
    json_object_update(candidate, entry);
    json_object_set_new(candidate, ID, json_text(id));
    json_object_set_new(candidate, NAMES, usable);
    json_array_append_new(candidates, candidate);
}

/* "alpine" is also docker.io/library/alpine:latest. */
static bool is_same_name(const char *a, const char *b)
{
    struct image_name first, second;
    struct error ignored;

    return text_equal(a, b) ||
           (image_name_parse(a, &first, &ignored) == 0 && image_name_parse(b, &second, &ignored) == 0 &&
            text_equal(first.registry, second.registry) && text_equal(first.repository, second.repository) &&
            text_equal(first.tag, second.tag) && text_equal(first.digest, second.digest));
}

static const char *first_name(const json_t *candidate)
{
    return json_string_value(json_array_get(json_object_get(candidate, NAMES), 0)) ?: "";
}

/* Returns the name by which it answers to `wanted`, or NULL. Every image answers to "". */
static const char *name_for(const json_t *candidate, const char *wanted)
{
    const json_t *names = json_object_get(candidate, NAMES);
    const char *id = order_text(candidate, ID);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!*wanted || is_same_name(name, wanted))
            return name;
    }
    return !*wanted || text_equal(id, wanted) ? id : NULL;
}

static const char *id_of(const json_t *candidate)
{
    return order_text(candidate, ID);
}

static bool all_share(const json_t *candidates, const char *(*property)(const json_t *candidate))
{
    for (size_t i = 1; i < json_array_size(candidates); i++)
        if (!text_equal(property(json_array_get(candidates, i)), property(json_array_get(candidates, 0))))
            return false;
    return true;
}

static void add_names(struct buffer *list, const json_t *candidates)
{
    bool by_id = json_array_size(candidates) > 1 && all_share(candidates, first_name);

    for (size_t i = 0; i < json_array_size(candidates) && list->size < ERROR_MESSAGE_SIZE; i++) {
        const json_t *candidate = json_array_get(candidates, i);

        buffer_printf(list, "%s%s", i > 0 ? ", " : "", by_id ? id_of(candidate) : name_for(candidate, ""));
    }
}

int candidates_choose(const json_t *candidates, const char *name, json_t *result, const json_t **ret,
                      struct error *err)
{
    _auto_json_ json_t *named = json_array(), *fitting = NULL;
    _auto_buffer_ struct buffer text = {0};

    if (json_array_size(candidates) == 0)
        return error_set(err, -ENOENT, "it holds no container image");
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (name_for(json_array_get(candidates, i), name))
            json_array_append(named, json_array_get(candidates, i));
    if (json_array_size(named) == 0) {
        add_names(&text, candidates);
        return error_set(err, -ENOENT, "it holds no image named \"%.100s\", only %s", name,
                         buffer_text(&text));
    }
    if (all_share(named, first_name) && manifest_pick_platform(named, &fitting, err) < 0)
        return err->code;
    if (!all_share(fitting ?: named, id_of)) {
        add_names(&text, fitting ?: named);
        return error_set(err, -EINVAL, "it holds several images, so name one of these: %s",
                         buffer_text(&text));
    }
    *ret = json_array_get(fitting ?: named, 0);
    text_add_printable(&text, cursor_of_string(name_for(*ret, name)));
    json_object_set_new(result, "reference", json_text(buffer_text(&text)));
    return 0;
}
