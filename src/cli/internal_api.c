#include "cli/cli.h"

#include "api/api.h"
#include "warden/confine_api.h"

#include <openssl/ssl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

int command_internal_api(int argc, char **argv)
{
    static struct api_handover handover;
    _auto_buffer_ struct buffer pem = {0};
    struct error err;

    if (api_handover_read(&handover, &pem, &err) < 0)
        return cli_wrong_call("usage: hutch serve", "%s", err.message);
    prctl(PR_SET_NAME, "hutch-api");
    log_start("api", handover.config.log_level);
    umask(077);

    /* These read the system's files, which are about to go out of sight. */
    tzset();
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);

    if (confine_api(handover.uid, &err) < 0 || api_run(&handover, buffer_cursor(&pem), &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
