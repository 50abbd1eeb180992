#include "cli/cli.h"

#include "egress/egress.h"
#include "warden/confine.h"

int command_internal_egress(int argc, char **argv)
{
    static struct egress_handover handover;
    _auto_(buffer_wipe) struct buffer pems = {0};
    struct error err;

    if (handover_read(EGRESS_FD_HANDOVER, &handover, sizeof handover, &pems, &err) < 0)
        return cli_wrong_call("usage: hutch serve", "%s", err.message);
    confine_begin("egress", handover.config.log_level);
    if (egress_prepare(&handover, &err) < 0 || confine_egress(handover.uid, &err) < 0 ||
        egress_run(&handover, buffer_cursor(&pems), &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
