#include "api/request.h"

#include "api/access.h"
#include "api/recorder.h"

void request_free(struct request *request)
{
    query_free(&request->query);
    buffer_free(&request->sandbox_id);
    buffer_free(&request->path_name);
    buffer_free(&request->path_item);
    sandbox_unref(&request->sandbox);
    volume_unref(&request->volume);
    buffer_free(&request->subject);
    json_decref(request->facts);
    excerpt_free(&request->run.output);
    json_decref(request->body);
    buffer_free(&request->frames);
    buffer_free(&request->unparsed);
}

int request_parse_json(struct request *request, struct cursor text, struct error *err)
{
    json_decref(take_pointer(&request->body));
    if (access_check_key_is_active(request, err) < 0)
        return err->code;
    if (cursor_trim(text).size == 0) {
        request->body = json_object();
        return 0;
    }

    int r = json_parse(text, &request->body, err);
    if (r < 0)
        recorder_reword_failure(request, "invalid JSON");
    if (r == 0 && !json_is_object(request->body))
        return error_set(err, -EINVAL, "the request's body must be a JSON object");
    return r;
}

int request_read_json(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = http_request_read_all(request->http, HTTP_JSON_SIZE_MAX, &text, err);

    return r < 0 ? r : request_parse_json(request, buffer_cursor(&text), err);
}

static int next_of_body(struct source *source, struct cursor *ret, struct error *err)
{
    return http_request_read(container_of(source, struct body_source, source)->http, ret, err);
}

struct body_source request_body(const struct request *request)
{
    return (struct body_source){{next_of_body}, request->http};
}
