#include "api/e2b/envd.h"

#include "api/access.h"
#include "api/e2b/handlers.h"
#include "base/base64.h"
#include "base/text.h"

int envd_user(const struct request *request, struct buffer *out, struct error *err)
{
    const char *named = query_get(&request->query, "username");
    /* A signature covers the query alone, so no header may add to what it allows. */
    const char *authorization = query_get(&request->query, "signature")
                                    ? NULL
                                    : http_header(&request->http->request, "Authorization");
    const char *encoded = authorization ? text_after_nocase(authorization, "Basic ") : NULL;

    if (named && *named) {
        buffer_add_text(out, named);
    } else if (encoded) {
        if (!base64_decode(out, cursor_trim(cursor_of_string(encoded))) ||
            strlen(buffer_text(out)) != out->size)
            return error_set(err, -EUNAUTHENTICATED,
                             "the Authorization header must be \"Basic\" and the base64 of \"USER:\"");
        buffer_truncate(out, strcspn(buffer_text(out), ":"));
    }
    if (out->size == 0)
        buffer_add_text(out, template_user(request->sandbox->from));
    return 0;
}

int envd_bytes_field(const json_t *object, const char *name, struct buffer *out, struct error *err)
{
    const char *text = "";
    int r = json_field_string(object, name, &text, err);

    text_add_unicode_as_bytes(out, cursor_of_string(text));
    return r;
}

json_t *envd_describe_envs(struct cursor envs)
{
    json_t *description = json_object();

    for (const char *variable; cursor_string(&envs, &variable);) {
        _auto_buffer_ struct buffer key = {0};
        struct cursor value = cursor_of_string(variable), name;

        if (!cursor_field(&value, '=', &name))
            continue;
        text_add_bytes_as_unicode(&key, name);
        json_object_set_new(description, buffer_text(&key), json_bytes(value));
    }
    return description;
}

int handle_envd_health(struct request *request, struct error *err)
{
    http_reply_add_header(request->http, "Cache-Control", "no-store");
    return replied(http_reply_empty(request->http, 204));
}

int handle_envs(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer envs = {0};

    sandbox_add_envs(request->sandbox, &envs);
    return replied(http_reply_json(request->http, 200, envd_describe_envs(buffer_cursor(&envs))));
}
