#include "api/e2b/process.h"

int process_read_selector(const json_t *message, struct process_request *ret, struct error *err)
{
    json_t *selector = NULL;
    int64_t pid = 0;

    *ret = (struct process_request){.tag = ""};
    if (json_field_object(message, "process", &selector, err) < 0 ||
        json_field_integer(selector, "pid", 0, UINT32_MAX, &pid, err) < 0 ||
        json_field_string(selector, "tag", &ret->tag, err) < 0)
        return err->code;
    if (pid == 0 && !*ret->tag)
        return json_object_get(selector, "pid") ? error_set(err, -ESRCH, "process with pid 0 not found")
                                                : error_set(err, -EINVAL, "process must have a pid or a tag");
    ret->pid = (uint32_t)pid;
    return 0;
}

int process_read_terminal(const json_t *message, uint32_t *ret_columns, uint32_t *ret_rows, struct error *err)
{
    json_t *terminal = NULL, *size = NULL;
    int64_t columns = 80, rows = 24;

    if (json_field_object(message, "pty", &terminal, err) < 0 ||
        json_field_object(terminal, "size", &size, err) < 0 ||
        json_field_integer(size, "cols", 0, UINT16_MAX, &columns, err) < 0 ||
        json_field_integer(size, "rows", 0, UINT16_MAX, &rows, err) < 0)
        return err->code;
    *ret_columns = (uint32_t)columns;
    *ret_rows = (uint32_t)rows;
    return terminal != NULL;
}

int process_call_open(struct request *request, struct guest_call *call, enum guest_operation operation,
                      const struct process_request *selector, struct error *err)
{
    _auto_buffer_ struct buffer encoded = {0};

    process_request_encode(&encoded, selector);
    buffer_truncate(&request->subject, 0);
    if (selector->pid)
        buffer_printf(&request->subject, "pid %u", selector->pid);
    else
        buffer_printf(&request->subject, "tag %s", selector->tag);
    return guest_call_open(call, sandbox_channel(request->sandbox), operation, buffer_cursor(&encoded), err);
}
