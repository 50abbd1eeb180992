#include "cli/client/console.h"
#include "cli/client/sandbox_command.h"

static const char usage[] =
    "usage: hutch fork [OPTION]... ID\n"
    "Makes copies of a sandbox, with its memory and processes, and prints their ids.\n\n"
    "      --count N           how many (default: 1)\n"
    "      --files-only        copy only its files\n"
    "      --timeout DURATION  how long the copies live (default: 5m)\n" COMMON_USAGE;

static int fork_sandbox(struct sandbox_command *self, struct error *err)
{
    _auto_json_ json_t *results = NULL, *copies = json_array();
    _auto_buffer_ struct buffer text = {0};
    json_t *body = json_pack("{sI sb sI}", "count", (json_int_t)self->count, "memory", !self->files_only,
                             "timeout", (json_int_t)self->timeout_seconds);
    int status = EXIT_SUCCESS;

    if (remote_sandbox_control(&self->sandbox, "POST", "/fork", body, &results, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        struct remote_sandbox copy;

        if (remote_sandbox_name(&self->command.server,
                                reply_text(json_object_get(result, "sandbox"), "sandboxID"), &copy,
                                err) < 0) {
            status = cli_fail("%s", reply_text(json_object_get(result, "error"), "message"));
            continue;
        }
        json_array_append_new(copies, json_pack("{ss}", "id", copy.id));
        buffer_printf(&text, "%s\n", copy.id);
    }
    return (self->command.json ? console_write_json(json_incref(copies), err)
                               : console_write(STDOUT_FILENO, buffer_cursor(&text), err))
               ?: status;
}

int command_fork(int argc, char **argv)
{
    static const struct option options[] = {
        {"count", required_argument, NULL, OPTION_COUNT}, FILES_ONLY_OPTION, LIFETIME_OPTION, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 1 ? sandbox_command_perform(&self, fork_sandbox)
                                : cli_wrong_call(usage, "fork needs one sandbox's id");
}
