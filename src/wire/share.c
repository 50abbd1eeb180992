#include "wire/share.h"

#include "base/text.h"

static const char *const mode_names[SHARE_MODE_COUNT] = {"copy-on-write", "read-only", "in-place"};

const char *share_mode_name(enum share_mode mode)
{
    return (unsigned)mode < SHARE_MODE_COUNT ? mode_names[mode] : "unknown";
}

enum share_mode share_mode_parse(const char *name)
{
    enum share_mode mode = 0;

    while (mode < SHARE_MODE_COUNT && !text_equal(mode_names[mode], name))
        mode++;
    return mode;
}

int share_check_tier(enum isolation isolation, enum share_mode mode, struct error *err)
{
    if (isolation_is_machine(isolation) || isolation == ISOLATION_POD)
        return error_set(err, -EOPNOTSUPP, "the %s tier cannot mount a folder of the host",
                         isolation_name(isolation));
    /* gVisor writes to the host as the sandbox's root, who is nobody there. */
    if (isolation != ISOLATION_CONTAINER && mode == SHARE_IN_PLACE)
        return error_set(err, -EOPNOTSUPP, "the %s tier cannot write to a folder of the host in place",
                         isolation_name(isolation));
    return 0;
}
