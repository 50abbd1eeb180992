#include "cli/cli.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/settings.h"
#include "warden/cgroup.h"
#include "warden/program.h"
#include "warden/supervisor.h"

#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/xattr.h>

#define IN_OWN_SCOPE "HUTCH_IN_OWN_SCOPE"

static const char usage[] =
    "usage: hutch serve [--listen HOST:PORT] [--state-dir DIR] [--config FILE] [--set SECTION.KEY=VALUE]... "
    "[--ephemeral]\n"
    "\n"
    "Runs the server, as root. SIGTERM or Ctrl-C stops it, and sandboxes run on until the next start.\n"
    "\n"
    "  --listen HOST:PORT        where to listen (127.0.0.1:3000)\n"
    "  --state-dir DIR           where to keep everything (" DEFAULT_STATE_DIR ")\n"
    "  --config FILE             settings, in INI form\n"
    "  --set SECTION.KEY=VALUE   one setting; it wins over the file\n"
    "  --ephemeral               end all sandboxes when the server stops\n";

static const struct option options[] = {
    SETTINGS_OPTIONS,
    {"state-dir", required_argument, NULL, 'd'},
    {"ephemeral", no_argument, NULL, 'e'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* systemd marks the cgroups that it has handed over. It would stop any other service as a whole when a
 * process in one of our sandboxes runs out of memory. */
static bool lacks_delegation(const struct config *config)
{
    struct cgroup_home home;
    struct error ignored;

    if (cgroup_home_find(config, "", &home, &ignored) < 0 || !home.is_v2)
        return false;

    _auto_free_ char *path = xasprintf("/%s", home.paths[0]);
    return getxattr(dirname(path), "trusted.delegate", NULL, 0) < 0;
}

/* Returns only where that cannot be done: without systemd, or for a second time. */
static void start_again_in_own_scope(int argc, char **argv)
{
    /* systemd's default TasksMax would bind all sandboxes together. */
    const char *prefix[] = {"systemd-run",
                            "--scope",
                            "--quiet",
                            "--collect",
                            "--property=Delegate=yes",
                            "--property=TasksMax=infinity",
                            "--description=hutch",
                            "--"};
    _auto_free_ char *systemd_run = program_find("systemd-run"), *self = realpath("/proc/self/exe", NULL);
    _auto_free_ const char **arguments = xcalloc(ARRAY_SIZE(prefix) + (size_t)argc + 2, sizeof(char *));

    if (!systemd_run || !self || getenv(IN_OWN_SCOPE) || access("/run/systemd/system", F_OK) < 0 ||
        setenv(IN_OWN_SCOPE, "1", 1) < 0)
        return;
    memcpy(arguments, prefix, sizeof prefix);
    arguments[ARRAY_SIZE(prefix)] = self;
    memcpy(arguments + ARRAY_SIZE(prefix) + 1, argv, (size_t)argc * sizeof(char *));
    log_info("moving to a systemd scope of our own, so that sandboxes can have limits");
    execv(systemd_run, (char **)arguments);
}

int command_serve(int argc, char **argv)
{
    static struct config config;
    const char *state_dir = DEFAULT_STATE_DIR;
    bool ephemeral = false;
    struct error err;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'd')
            state_dir = optarg;
        else if (option == 'e')
            ephemeral = true;
        else if (option == 'h')
            return fputs(usage, stdout) < 0;
        else if (option != 'l' && option != 's' && option != 'c')
            return cli_bad_option(usage, option, argv);
    }

    int status = settings_read(argc, argv, options, usage, &config);
    if (status != 0)
        return status;
    log_start("warden", config.log_level);
    if (geteuid() == 0 && !config.cgroup_parent[0] && lacks_delegation(&config))
        start_again_in_own_scope(argc, argv);

    int r = supervisor_run(&config, state_dir, ephemeral, &err);
    /* A delegated cgroup may still hold other processes, and then cannot have children with limits. */
    if (r == -ECGROUPSHARED && !config.cgroup_parent[0])
        start_again_in_own_scope(argc, argv);
    return r < 0 ? cli_fail("%s", err.message) : EXIT_SUCCESS;
}
