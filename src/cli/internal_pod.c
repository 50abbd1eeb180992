#include "cli/cli.h"

#include "base/log.h"
#include "base/text.h"
#include "pod/pod.h"

int command_internal_pod(int argc, char **argv)
{
    struct error err;

    if (argc != 2 || !getenv(POD_ADDRESSES_VARIABLE))
        return cli_wrong_call("usage: hutch serve", "only a sandbox's pod can run this command");
    if ((text_equal(argv[1], "prepare") ? pod_prepare(&err) : porter_run(&err)) == 0)
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return EXIT_FAILURE;
}
