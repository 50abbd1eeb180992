#include "api/e2b/create_options.h"
#include "api/native/handlers.h"
#include "api/recorder.h"
#include "sandbox/oversight.h"

int handle_get_rules(struct request *request, struct error *err)
{
    return replied(http_reply_json(
        request->http, 200,
        json_pack("{ss sI}", "text", operators_rules_text(), "count", (json_int_t)operators_rules()->count)));
}

int handle_set_rules(struct request *request, struct error *err)
{
    const char *text = NULL;

    if (request_read_json(request, err) < 0 ||
        refuse_other_fields(request->body, "", (const char *const[]){"text", NULL}, err) < 0 ||
        json_field_string(request->body, "text", &text, err) < 0)
        return err->code;
    if (!text)
        return error_set(err, -EINVAL, "text is missing: send the rules, one a line, or \"\" for none");
    if (operators_rules_set(text, err) < 0)
        return err->code;

    json_t *lines = json_array();
    for (size_t i = 0; i < operators_rules()->count; i++)
        json_array_append_new(lines, json_text(operators_rules()->rules[i].text));
    json_object_set_new(recorder_facts(request), "rules", lines);
    return handle_get_rules(request, err);
}
