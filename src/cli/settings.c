#include "cli/settings.h"

#include "cli/cli.h"

int settings_read(int argc, char **argv, const struct option *options, const char *usage, struct config *ret)
{
    const char *path = NULL;
    struct error err;

    if (optind < argc)
        return cli_wrong_call(usage, "%s takes no argument \"%s\"", argv[0], argv[optind]);
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;)
        path = option == 'c' ? optarg : path;
    config_init(ret);
    if (path && config_read_file(ret, path, &err) < 0)
        return cli_fail("%s", err.message);

    /* Another pass, so that these win over the file wherever they stand. */
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;)
        if ((option == 'l' && config_set(ret, "server.listen", optarg, &err) < 0) ||
            (option == 's' && config_assign(ret, optarg, &err) < 0))
            return cli_wrong_call(usage, "%s", err.message);
    return config_finish(ret, &err) < 0 ? cli_fail("%s", err.message) : 0;
}
