#include "sandbox/parcel.h"

#include "base/base64.h"
#include "base/cluster_registry.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define PARCEL_VERSION 1
#define DESCRIPTION_SIZE_MAX MIB
#define STREAM_STEP (128 * KIB)

/* That the registry speaks no TLS. Each command would otherwise find that out anew, which takes a retry. */
static bool registry_is_plain;

static json_t *describe_login(void)
{
    struct cursor password = cursor_of_string(this_server->registry_login), user;

    return cursor_until(&password, cursor_of_string(":"), &user)
               ? json_pack("{so so}", "username", json_bytes(user), "password", json_bytes(password))
               : NULL;
}

static json_t *order_for_registry(json_t *order, const char *repository)
{
    json_object_update_new(order,
                           json_pack("{so so* sb}", "image",
                                     json_sprintf("%s/%s", this_server->config.cluster.registry, repository),
                                     "login", describe_login(), "is_plain", registry_is_plain));
    return order_with_route(order);
}

/* Takes the reference to `order`. */
static int start(struct parcel *parcel, struct tool *tool, const char *command, json_t *order,
                 struct error *err)
{
    json_object_set_new(order, "name", json_string(parcel->name));
    return tool_start(tool, &parcel->courier, command, order_for_registry(order, PARCEL_REPOSITORY), err);
}

static int finish(struct tool *tool, json_t **ret_result, struct error *err)
{
    _auto_json_ json_t *result = NULL;
    int r = tool_finish(tool, &result, err), code = tool_error_code(tool);

    registry_is_plain = json_is_true(json_object_get(result, "is_plain"));
    if (r == 0 && ret_result)
        *ret_result = take_pointer(&result);
    if (code == 0)
        return r;
    if (code != -ENOENT && code != -EBADMSG && code != -EPROTONOSUPPORT) {
        error_prepend(err, "the registry %.100s (cluster.registry) has failed",
                      this_server->config.cluster.registry);
        code = -EREMOTEIO;
    }
    return err->code = code;
}

int registry_run(struct aide *workshop, const char *command, const char *repository, json_t *order,
                 json_t **ret_result, struct error *err)
{
    _auto_tool_ struct tool tool = {0};

    return tool_start(&tool, workshop, command, order_for_registry(order, repository), err)
               ?: finish(&tool, ret_result, err);
}

/* `input` and `ret_result` may be NULL. */
static int ask(struct parcel *parcel, const char *command, json_t *order, struct source *input,
               json_t **ret_result, struct error *err)
{
    _auto_tool_ struct tool tool = {0};

    return start(parcel, &tool, command, order, err)
               ?: input && run_feed(&tool.run, input, err) < 0 ? aide_failed(err)
                                                               : finish(&tool, ret_result, err);
}

static int start_courier(struct parcel *parcel, const char *name, const char *subject, struct error *err)
{
    if (!*this_server->config.cluster.node)
        return error_set(err, -ENOSYS, "this server is no node of a fleet, and so has no parcels");
    if (name && !digest_is_valid(name))
        return error_set(err, -EINVAL, "\"%.100s\" is not the name of a parcel", name);
    text_copy(parcel->name, sizeof parcel->name, name ?: "");
    if (!text_copy(parcel->subject, sizeof parcel->subject, subject))
        return error_set(err, -EINVAL, "\"%.100s...\" is too long for a parcel's subject", subject);
    return workshop_start(&parcel->courier, NULL, 0, err) ?: workshop_connect(&parcel->courier, "", err);
}

int parcel_begin(struct parcel *parcel, const char *subject, struct error *err)
{
    parcel->parts = json_object();
    parcel->blobs = json_array();
    return start_courier(parcel, NULL, subject, err);
}

static json_t *json_base64(struct cursor bytes)
{
    _auto_(buffer_wipe) struct buffer encoded = {0};

    base64_encode(&encoded, bytes);
    return json_string(buffer_text(&encoded));
}

int parcel_add(struct parcel *parcel, const char *part, struct source *from, struct error *err)
{
    _auto_(transit_key_wipe) struct transit_key key;

    random_bytes(&key, sizeof key);

    _auto_json_ json_t *encoded = json_base64(cursor_of(&key, sizeof key)), *result = NULL;
    if (ask(parcel, "push-part", json_pack("{sO}", "key", encoded), from, &result, err) < 0)
        return err->code;

    json_t *blobs = json_object_get(result, "blobs");
    json_object_set_new(parcel->parts, part,
                        json_pack("{sO sI sI}", "key", encoded, "first",
                                  (json_int_t)json_array_size(parcel->blobs), "count",
                                  (json_int_t)json_array_size(blobs)));
    return json_array_extend(parcel->blobs, blobs) < 0 ? guest_talks_nonsense(err) : 0;
}

struct stream_source {
    struct source source;
    struct stream *stream;
    uint8_t bytes[STREAM_STEP];
};

static int next_of_stream(struct source *source, struct cursor *ret, struct error *err)
{
    struct stream_source *self = container_of(source, struct stream_source, source);
    ssize_t n = stream_read(self->stream, self->bytes, sizeof self->bytes);

    if (n < 0)
        return error_system(err, (int)n, "read what is to go into the parcel");
    *ret = cursor_of(self->bytes, (size_t)n);
    return n > 0;
}

int parcel_add_stream(struct parcel *parcel, const char *part, struct stream *from, struct error *err)
{
    _auto_free_ struct stream_source *source = xmalloc(sizeof *source);

    source->source.next = next_of_stream;
    source->stream = from;
    return parcel_add(parcel, part, &source->source, err);
}

/* With only the subject's first word, since whoever knows a sandbox's id can reach its ports. */
static json_t *make_tag(const char *subject)
{
    char random[SANDBOX_ID_SIZE];

    random_name(random, sizeof random);
    return json_sprintf("%.*s-%s", (int)strcspn(subject, " "), subject, random);
}

int parcel_send(struct parcel *parcel, json_t *description, struct error *err)
{
    _auto_json_ json_t *inside = json_pack("{si sO sO}", "version", PARCEL_VERSION, "description",
                                           description, "parts", parcel->parts),
                       *result = NULL;
    _auto_(buffer_wipe) struct buffer plain = {0}, sealed = {0}, text = {0};

    json_write(&plain, inside);
    if (plain.size > DESCRIPTION_SIZE_MAX)
        return error_set(err, -EMSGSIZE, "its description takes more than %llu MiB",
                         DESCRIPTION_SIZE_MAX / MIB);
    transit_seal(&this_server->parcel_key, parcel->subject, buffer_cursor(&plain), &sealed);

    _auto_json_ json_t *contents =
        json_pack("{so sO}", "description", json_base64(buffer_cursor(&sealed)), "blobs", parcel->blobs);
    json_write(&text, contents);

    struct bytes_source input = source_of_bytes(buffer_cursor(&text));
    if (ask(parcel, "push-parcel", json_pack("{so}", "tag", make_tag(parcel->subject)), &input.source,
            &result, err) < 0)
        return err->code;
    text_copy(parcel->name, sizeof parcel->name, json_get_text(result, "name"));
    return digest_is_valid(parcel->name) ? 0 : guest_talks_nonsense(err);
}

int parcel_open(struct parcel *parcel, const char *name, const char *subject, struct error *err)
{
    _auto_(buffer_wipe) struct buffer sealed = {0}, plain = {0};
    _auto_json_ json_t *result = NULL, *inside = NULL;

    if (start_courier(parcel, name, subject, err) < 0 ||
        ask(parcel, "pull-parcel", json_object(), NULL, &result, err) < 0)
        return err->code;
    if (!base64_decode(&sealed, cursor_of_string(json_get_text(result, "description"))))
        return guest_talks_nonsense(err);
    if (transit_open(&this_server->parcel_key, subject, buffer_cursor(&sealed), &plain, err) < 0 ||
        json_parse(buffer_cursor(&plain), &inside, err) < 0)
        return err->code;
    if (json_get_integer(inside, "version") != PARCEL_VERSION)
        return error_set(err, -EPROTONOSUPPORT, "a later version of hutch has packed it: upgrade this node");
    parcel->description = json_incref(json_object_get(inside, "description"));
    parcel->parts = json_incref(json_object_get(inside, "parts"));
    return 0;
}

bool parcel_has(const struct parcel *parcel, const char *part)
{
    return json_object_get(parcel->parts, part);
}

static int next_of_part(struct source *source, struct cursor *ret, struct error *err)
{
    struct tool *reader = &container_of(source, struct parcel, part)->reader;
    int r = source_next(&reader->run.output, ret, err);

    return r < 0 ? aide_failed(err) : r ?: finish(reader, NULL, err);
}

int parcel_read(struct parcel *parcel, const char *part, struct error *err)
{
    if (!parcel_has(parcel, part))
        return error_set(err, -EBADMSG, "the parcel has no part \"%s\"", part);
    tool_close(&parcel->reader);
    parcel->reader = (struct tool){0};
    parcel->part.next = next_of_part;
    return start(parcel, &parcel->reader, "pull-part", json_copy(json_object_get(parcel->parts, part)), err);
}

int parcel_read_into(struct parcel *parcel, const char *part, struct stream *to, struct error *err)
{
    struct cursor piece;
    int more, r = parcel_read(parcel, part, err);

    if (r < 0)
        return r;
    while (r == 0 && (more = source_next(&parcel->part, &piece, err)) != 0) {
        if (more < 0)
            return more;
        r = stream_write(to, piece);
    }
    r = r ?: stream_finish(to);
    return r < 0 ? error_system(err, r, "pass the parcel's %s on", part) : 0;
}

void parcel_close(struct parcel *parcel)
{
    tool_close(&parcel->reader);
    aide_stop(&parcel->courier);
    json_decref(parcel->description);
    json_decref(parcel->parts);
    json_decref(parcel->blobs);
    *parcel = (struct parcel){0};
}

int parcel_delete(const char *name, struct error *err)
{
    _auto_parcel_ struct parcel parcel = {0};

    return start_courier(&parcel, name, "", err)
               ?: ask(&parcel, "delete-parcel", json_object(), NULL, NULL, err);
}
