#include "cli/client/sandbox_command.h"

#include "base/list.h"
#include "base/text.h"
#include "cli/client/console.h"

#define DEFAULT_LIFETIME_SECONDS 300

static int take_option(struct sandbox_command *self, int option, char **argv)
{
    switch (option) {
    case OPTION_FILES_ONLY:
        self->files_only = true;
        return GO_ON;
    case OPTION_PATCH:
        self->patch = true;
        return GO_ON;
    case OPTION_ROOT:
        self->root = true;
        return GO_ON;
    case OPTION_NAME:
        self->name = optarg;
        return GO_ON;
    case OPTION_LIFETIME:
        return command_read_timeout(&self->command, optarg, &self->timeout_seconds);
    case OPTION_COUNT:
        if (!text_to_u64(cursor_of_string(optarg), &self->count) || self->count == 0 ||
            self->count > INT32_MAX)
            return cli_wrong_call(self->command.usage, "--count takes a number such as 3, not \"%s\"",
                                  optarg);
        return GO_ON;
    default:
        return command_common_option(&self->command, option, argv);
    }
}

int sandbox_command_parse(struct sandbox_command *self, const struct option *options, int argc, char **argv)
{
    int status = GO_ON, option;

    self->timeout_seconds = DEFAULT_LIFETIME_SECONDS;
    self->count = 1;
    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1)
        status = take_option(self, option, argv);
    self->words = argv + optind;
    self->word_count = argc - optind;
    return status;
}

static int work_on_sandbox(struct command *command, struct error *err)
{
    struct sandbox_command *self = container_of(command, struct sandbox_command, command);

    return remote_sandbox_name(&command->server, self->words[0], &self->sandbox, err)
               ?: self->work(self, err);
}

int sandbox_command_perform(struct sandbox_command *self,
                            int (*work)(struct sandbox_command *self, struct error *err))
{
    self->work = work;
    return command_perform(&self->command, work_on_sandbox);
}

int sandbox_command_report(const struct sandbox_command *self, json_t *result, struct error *err)
{
    if (self->command.json)
        return console_write_json(result, err);
    json_decref(result);
    return 0;
}
