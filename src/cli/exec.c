#include "base/list.h"
#include "cli/client/foreground.h"
#include "cli/client/signals.h"

static const char usage[] =
    "usage: hutch exec [OPTION]... ID [--] [COMMAND [ARGUMENT]...]\n"
    "Runs a command, or a login shell, in a sandbox that exists.\n\n" FOREGROUND_USAGE;

struct exec {
    struct foreground foreground;
    const char *id;
};

static int run_in_sandbox(struct command *command, struct error *err)
{
    struct exec *exec = container_of(command, struct exec, foreground.command);
    struct remote_sandbox sandbox;

    int r = remote_sandbox_open(&command->server, exec->id, &sandbox, err);
    if (r < 0)
        return r;
    signals_catch();
    return foreground_run(&exec->foreground, &sandbox, err);
}

static int take_options(struct exec *exec, int argc, char **argv)
{
    static const struct option options[] = {FOREGROUND_OPTIONS};
    int status = GO_ON, option;

    optind = 0;
    while (status == GO_ON &&
           (option = getopt_long(argc, argv, FOREGROUND_SHORT_OPTIONS, options, NULL)) != -1)
        status = foreground_option(&exec->foreground, option, argv);
    exec->foreground.words = argv + optind;
    return status;
}

static int parse(struct exec *exec, int argc, char **argv)
{
    int status = take_options(exec, argc, argv);

    if (status != GO_ON)
        return status;
    if (optind == argc)
        return cli_wrong_call(usage, "exec needs the id of a sandbox: \"hutch ls\" lists them");

    /* Options may follow the id too, which stands in for argv[0] in a second round. */
    exec->id = argv[optind];
    return take_options(exec, argc - optind, argv + optind);
}

int command_exec(int argc, char **argv)
{
    struct exec exec = {.foreground.command.usage = usage};
    int status = parse(&exec, argc, argv);

    if (status == GO_ON)
        status = command_perform(&exec.foreground.command, run_in_sandbox);
    json_decref(exec.foreground.environment);
    return status;
}
