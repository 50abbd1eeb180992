#include "cli/client/sandbox_command.h"

static const char usage[] =
    "usage: hutch pause [OPTION]... ID\n"
    "Freezes a sandbox. Its memory moves to disk after a while, and \"hutch resume\" brings it back.\n\n"
    "      --files-only        end its processes, and keep only its files\n" COMMON_USAGE;

static int pause_sandbox(struct sandbox_command *self, struct error *err)
{
    return remote_sandbox_control(&self->sandbox, "POST", "/pause",
                                  json_pack("{sb}", "memory", !self->files_only), NULL, err)
               ?: sandbox_command_report(
                      self, json_pack("{ss ss}", "id", self->sandbox.id, "state", "paused"), err);
}

int command_pause(int argc, char **argv)
{
    static const struct option options[] = {FILES_ONLY_OPTION, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 1 ? sandbox_command_perform(&self, pause_sandbox)
                                : cli_wrong_call(usage, "pause needs one sandbox's id");
}
