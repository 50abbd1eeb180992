/* What the commands share that pause, copy and turn back one sandbox. */
#pragma once

#include "cli/client/command.h"
#include "cli/client/remote_sandbox.h"

enum {
    OPTION_FILES_ONLY = OPTION_FIRST_OWN,
    OPTION_LIFETIME,
    OPTION_COUNT,
    OPTION_NAME,
    OPTION_PATCH,
    OPTION_ROOT
};

/* clang-format off */
#define FILES_ONLY_OPTION {"files-only", no_argument, NULL, OPTION_FILES_ONLY}
#define LIFETIME_OPTION {"timeout", required_argument, NULL, OPTION_LIFETIME}
/* clang-format on */

struct sandbox_command {
    struct command command;
    bool files_only;
    bool patch;
    bool root;
    uint64_t timeout_seconds;
    uint64_t count;
    const char *name;

    char **words; /* what is left after the options */
    int word_count;
    struct remote_sandbox sandbox;
    int (*work)(struct sandbox_command *self, struct error *err);
};

/* Takes those of the options above that are in the table. Returns GO_ON or an exit status. */
int sandbox_command_parse(struct sandbox_command *self, const struct option *options, int argc, char **argv);
/* As command_perform(), on the sandbox that the first word names. */
int sandbox_command_perform(struct sandbox_command *self,
                            int (*work)(struct sandbox_command *self, struct error *err));
/* Prints `result` if JSON was asked for. Takes the reference. */
int sandbox_command_report(const struct sandbox_command *self, json_t *result, struct error *err);
