#include "api/mcp/tools.h"

#include "api/mcp/report.h"
#include "base/text.h"

static const struct tool *const tools[] = {
    &run_command_tool, &run_code_tool,  &get_output_tool, &stop_job_tool,     &read_file_tool,
    &write_file_tool,  &edit_file_tool, &list_files_tool, &search_files_tool, &get_url_tool,
    &snapshot_tool,    &rollback_tool,  &fork_tool,       &discard_tool,      &status_tool,
};

static const struct parameter sandbox_parameter = {
    "sandbox", PARAMETER_TEXT, false, "The id of a fork to work in. Leave it out for the main sandbox", 0, 0};

/* NULL after the last. */
static const struct parameter *parameter_at(const struct tool *tool, size_t index)
{
    size_t count = 0;

    while (count < PARAMETERS_MAX && tool->parameters[count].name)
        count++;
    return index < count                           ? &tool->parameters[index]
           : index == count && tool->needs_sandbox ? &sandbox_parameter
                                                   : NULL;
}

static json_t *describe(const struct tool *tool)
{
    static const char *const types[] = {
        [PARAMETER_TEXT] = "string", [PARAMETER_NUMBER] = "integer", [PARAMETER_FLAG] = "boolean"};
    json_t *properties = json_object(), *required = json_array();
    const struct parameter *parameter;

    for (size_t i = 0; (parameter = parameter_at(tool, i)); i++) {
        json_t *schema =
            json_pack("{ss ss}", "type", types[parameter->type], "description", parameter->description);

        if (parameter->type == PARAMETER_NUMBER)
            json_object_update_new(schema, json_pack("{sI sI}", "minimum", (json_int_t)parameter->least,
                                                     "maximum", (json_int_t)parameter->most));
        json_object_set_new(properties, parameter->name, schema);
        if (parameter->is_required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name, "description", tool->description,
                     "inputSchema", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false, "annotations", "readOnlyHint", tool->only_reads);
}

json_t *tools_describe(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        json_array_append_new(list, describe(tools[i]));
    return list;
}

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (text_equal(tools[i]->name, name))
            return tools[i];
    return NULL;
}

static int check_argument(const struct parameter *parameter, const json_t *arguments, struct error *err)
{
    const char *text;
    int64_t number;
    bool flag;

    if (parameter->is_required && json_is_null(json_object_get(arguments, parameter->name) ?: json_null()))
        return error_set(err, -EINVAL, "%s is missing: %s", parameter->name, parameter->description);
    if (parameter->type == PARAMETER_NUMBER)
        return json_field_integer(arguments, parameter->name, parameter->least, parameter->most, &number,
                                  err);
    return parameter->type == PARAMETER_TEXT ? json_field_string(arguments, parameter->name, &text, err)
                                             : json_field_bool(arguments, parameter->name, &flag, err);
}

static int check_arguments(const struct tool *tool, json_t *arguments, struct error *err)
{
    _auto_json_ json_t *unknown = json_copy(arguments);
    _auto_buffer_ struct buffer names = {0};
    const struct parameter *parameter;

    for (size_t i = 0; (parameter = parameter_at(tool, i)); i++) {
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", parameter->name);
        json_object_del(unknown, parameter->name);
    }
    if (json_object_size(unknown) > 0)
        return error_set(err, -EINVAL, "%s has no argument \"%.100s\": it takes %s", tool->name,
                         json_object_iter_key(json_object_iter(unknown)),
                         names.size > 0 ? buffer_text(&names) : "none");
    for (size_t i = 0; (parameter = parameter_at(tool, i)); i++)
        if (check_argument(parameter, arguments, err) < 0)
            return err->code;
    return 0;
}

int64_t call_patience_ms(const struct call *call)
{
    const json_t *seconds = json_object_get(call->arguments, "wait");

    return json_is_number(seconds) ? (int64_t)json_number_value(seconds) * 1000 : call->caller->setup.wait_ms;
}

static bool asks_the_same(const struct job *job, const struct call *call)
{
    _auto_json_ json_t *first = json_copy(job->arguments), *second = json_copy(call->arguments);

    for (const char *const *name = (const char *const[]){"wait", "timeout", NULL}; *name; name++) {
        json_object_del(first, *name);
        json_object_del(second, *name);
    }
    return json_equal(first, second);
}

/* A model that was told of an approval often just tries again. That must not run the thing twice. */
static struct job *find_held_twin(const struct tool *tool, const struct call *call)
{
    list_for_each (struct job, job, &jobs, link)
        if (job->caller.session == call->caller->session && job->tool == tool &&
            json_array_size(job->approvals) > 0 && !job->end_was_reported && !job->is_cancelled &&
            asks_the_same(job, call))
            return job_ref(job);
    return NULL;
}

static int answer_by_job(const struct tool *tool, struct call *call, json_t **ret, struct error *err)
{
    if (!(call->job = find_held_twin(tool, call)) &&
        job_start(call->caller, tool, call->arguments, &call->job, err) < 0)
        return err->code;
    if (report_await(call->job, call_patience_ms(call)) < 0)
        return -ECANCELED;
    *ret = report_of_job(call->job, UNSEEN_OUTPUT);
    return 0;
}

json_t *tool_call(const struct tool *tool, struct call *call)
{
    _auto_buffer_ struct buffer text = {0};
    json_t *result = NULL;
    struct error err;

    int r = check_arguments(tool, call->arguments, &err);
    if (r == 0)
        r = tool->answer ? tool->answer(call, &result, &err) : answer_by_job(tool, call, &result, &err);
    if (r == 0 || r == -ECANCELED)
        return result;
    remark_add(&text, "%s", err.message);
    return report_of_text(&text, true);
}
