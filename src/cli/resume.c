#include "cli/client/sandbox_command.h"

static const char usage[] = "usage: hutch resume [OPTION]... ID\n"
                            "Lets a paused sandbox run on.\n\n"
                            "      --files-only        drop its memory, and start it from its files\n"
                            "      --timeout DURATION  how long it then lives (default: 5m)\n" COMMON_USAGE;

static int resume_sandbox(struct sandbox_command *self, struct error *err)
{
    json_t *body =
        json_pack("{sb sI}", "memory", !self->files_only, "timeout", (json_int_t)self->timeout_seconds);

    return remote_sandbox_control(&self->sandbox, "POST", "/resume", body, NULL, err)
               ?: sandbox_command_report(
                      self, json_pack("{ss ss}", "id", self->sandbox.id, "state", "running"), err);
}

int command_resume(int argc, char **argv)
{
    static const struct option options[] = {FILES_ONLY_OPTION, LIFETIME_OPTION, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 1 ? sandbox_command_perform(&self, resume_sandbox)
                                : cli_wrong_call(usage, "resume needs one sandbox's id");
}
