#include "cli/client/sandbox_command.h"

static const char usage[] = "usage: hutch release [OPTION]... ID\n"
                            "Lets a sandbox that a tripwire froze be resumed or killed again. It takes a key "
                            "with the scope approve.\n\n" COMMON_USAGE;

static int release(struct sandbox_command *self, struct error *err)
{
    return remote_sandbox_call_native(&self->sandbox, "POST", "/release", NULL, NULL, err)
               ?: sandbox_command_report(
                      self, json_pack("{ss ss}", "id", self->sandbox.id, "state", "paused"), err);
}

int command_release(int argc, char **argv)
{
    static const struct option options[] = {COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 1 ? sandbox_command_perform(&self, release)
                                : cli_wrong_call(usage, "release needs one sandbox's id");
}
