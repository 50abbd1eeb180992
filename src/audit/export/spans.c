#include "audit/export/spans.h"

#include "audit/export/page.h"
#include "base/text.h"

bool span_name_is_set(const struct span_name *name)
{
    return memcmp(name, &(struct span_name){0}, sizeof *name) != 0;
}

/* The first 16 bytes of the text's SHA-256, and the next 8. */
static struct span_name derive(const char *text)
{
    char hash[SHA256_HEX_SIZE];
    struct cursor digits = cursor_of_string(sha256_hex(cursor_of_string(text), hash));
    struct span_name name = {0};

    hex_read(&digits, name.trace, sizeof name.trace);
    hex_read(&digits, name.span, sizeof name.span);
    return name;
}

static struct span_name derive_within(const struct span_name *other, const char *text)
{
    struct span_name name = derive(text);

    if (span_name_is_set(other))
        memcpy(name.trace, other->trace, sizeof name.trace);
    return name;
}

static struct span_name caller_of(const json_t *event)
{
    struct span_name name = {0};

    traceparent_parse(json_get_text(json_object_get(event, "call"), "traceparent"), &name);
    return name;
}

/* A later call never takes its span out of the sandbox's trace. */
static void honour(struct place *place, const struct span_name *caller, const struct span_name *creator)
{
    if (!span_name_is_set(caller) || memcmp(caller, creator, sizeof *caller) == 0)
        return;
    if (memcmp(caller->trace, place->own.trace, sizeof caller->trace) == 0)
        place->parent = *caller;
    else
        place->link = *caller;
}

struct place place_of(const json_t *event, const json_t *create, const json_t *start)
{
    const char *type = json_get_text(event, "type"), *sandbox = json_get_text(event, "sandbox");
    const char *run = json_get_text(json_object_get(event, "data"), "run"),
               *hash = json_get_text(event, "hash");
    const struct span_name caller = caller_of(start ?: event), creator = caller_of(create);
    struct place place = {.is_traced = true, .makes_span = true};

    if (!*sandbox) {
        place.is_traced = place.makes_span = span_name_is_set(&caller) || text_equal(type, PROBE_TYPE);
        place.own = derive_within(&caller, hash);
        place.parent = caller;
        return place;
    }

    const struct span_name root = derive_within(&creator, sandbox);
    if (text_equal(type, "sandbox.end")) {
        place.own = root;
        place.parent = creator;
        return place;
    }

    bool starts = type_starts_run(cursor_of_string(type));
    bool is_run = *run && (starts || type_ends_run(cursor_of_string(type)));
    place.makes_span = !(is_run && starts);
    place.own = derive_within(&root, is_run ? run : hash);
    place.parent = *run && !is_run ? derive_within(&root, run) : root;
    if (is_run || !*run)
        honour(&place, &caller, &creator);
    return place;
}
