#include "cli/cli.h"

#include "api/api.h"
#include "sandbox/admission.h"
#include "warden/confine.h"

int command_internal_api(int argc, char **argv)
{
    static struct api_handover handover;
    _auto_buffer_ struct buffer pem = {0};
    struct error err;

    if (handover_read(API_FD_HANDOVER, &handover, sizeof handover, &pem, &err) < 0)
        return cli_wrong_call("usage: hutch serve", "%s", err.message);
    confine_begin("api", handover.config.log_level);
    if (admission_open(&handover.config, &err) < 0 || confine_api(handover.uid, &err) < 0 ||
        api_run(&handover, buffer_cursor(&pem), &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
