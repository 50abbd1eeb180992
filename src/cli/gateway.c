#include "cluster/gateway.h"
#include "cli/cli.h"
#include "cli/settings.h"

#include <stdio.h>

static const char usage[] =
    "usage: hutch gateway [--listen HOST:PORT] [--config FILE] [--set SECTION.KEY=VALUE]...\n"
    "\n"
    "Serves the API of a fleet on Kubernetes, by passing each call on to its nodes. It needs no root.\n"
    "\n"
    "  --listen HOST:PORT        where to listen (127.0.0.1:3000)\n"
    "  --config FILE             settings, in INI form\n"
    "  --set SECTION.KEY=VALUE   one setting; it wins over the file\n";

int command_gateway(int argc, char **argv)
{
    static const struct option options[] = {SETTINGS_OPTIONS, {"help", no_argument, NULL, 'h'}, {0}};
    static struct config config;
    struct error err;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return fputs(usage, stdout) < 0;
        if (option == ':' || option == '?')
            return cli_bad_option(usage, option, argv);
    }

    int status = settings_read(argc, argv, options, usage, &config);
    if (status != 0)
        return status;
    if (*config.cluster.node)
        return cli_fail("cluster.node is set, but a gateway is no node: leave it out");
    if (cluster_config_finish(&config.cluster, &err) < 0 || gateway_run(&config, &err) < 0)
        return cli_fail("%s", err.message);
    return EXIT_SUCCESS;
}
