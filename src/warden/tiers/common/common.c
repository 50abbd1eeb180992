#include "warden/tiers/common/common.h"

#include "warden/tiers/common/filter.h"
#include "warden/tiers/common/network.h"
#include "warden/tiers/common/overlay.h"

#include <linux/securebits.h>
#include <sys/prctl.h>

struct buffer common_filter;

int common_prepare(struct error *err)
{
    /* We take on a sandbox's uid for moments, and need our capabilities meanwhile. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(err, "set the worker's secure bits");
    return overlay_prepare(err) ?: network_prepare(err) ?: container_filter_compile(&common_filter, err);
}

void common_after_start(void)
{
    overlay_tidy();
}
