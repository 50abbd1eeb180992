#include "cli/run_profile.h"

bool run_profile_exists(const char *name, struct buffer *names)
{
    return false;
}

int run_profile_fill_plan(const char *name, const struct command *command, struct run_plan *plan,
                          struct error *err)
{
    return error_set(err, -ENOENT, "there is no profile \"%s\"", name);
}
