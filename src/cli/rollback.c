#include "cli/client/sandbox_command.h"

static const char usage[] =
    "usage: hutch rollback [OPTION]... ID SNAPSHOT\n"
    "Takes a sandbox back to a snapshot. Its id and its tokens stay.\n\n"
    "      --files-only        end its processes, and bring back only the files\n" COMMON_USAGE;

static int roll_back(struct sandbox_command *self, struct error *err)
{
    json_t *result, *body = json_pack("{so so*}", "snapshot", json_text(self->words[1]), "memory",
                                      self->files_only ? json_false() : NULL);

    return remote_sandbox_call_native(&self->sandbox, "POST", "/rollback", body, &result, err)
               ?: sandbox_command_report(self, result, err);
}

int command_rollback(int argc, char **argv)
{
    static const struct option options[] = {FILES_ONLY_OPTION, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    return self.word_count == 2 ? sandbox_command_perform(&self, roll_back)
                                : cli_wrong_call(usage, "rollback needs a sandbox's id and a snapshot's");
}
