#include "cli/client/sandbox_command.h"

static const char usage[] =
    "usage: hutch undo [OPTION]... ID\n"
    "Takes a sandbox's files back to before the last command that changed them, and ends its processes.\n"
    "The sandbox must have been created with the metadata hutch.checkpoints=N.\n\n" COMMON_USAGE;

static int undo(struct sandbox_command *self, struct error *err)
{
    json_t *result;

    return remote_sandbox_call_native(&self->sandbox, "POST", "/undo", NULL, &result, err)
               ?: sandbox_command_report(self, result, err);
}

int command_undo(int argc, char **argv)
{
    static const struct option options[] = {COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 1 ? sandbox_command_perform(&self, undo)
                                : cli_wrong_call(usage, "undo needs one sandbox's id");
}
