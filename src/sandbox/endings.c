#include "sandbox/endings.h"

#include "base/memory.h"
#include "base/text.h"
#include "wire/warden.h"

#define ENDINGS_KEPT 256

static struct ending {
    char team[TEAM_SIZE];
    char sandbox_id[SANDBOX_ID_SIZE];
    char *why;
} endings[ENDINGS_KEPT];

void ending_record(const char *team, const char *sandbox_id, const char *why)
{
    static size_t count;
    struct ending *ending = &endings[count++ % ENDINGS_KEPT];

    log_warn("sandbox %s has ended: %s", sandbox_id, why);
    text_copy(ending->sandbox_id, sizeof ending->sandbox_id, sandbox_id);
    text_copy(ending->team, sizeof ending->team, team);
    free(ending->why);
    ending->why = xstrdup(why);
}

int ending_explain(const char *team, const char *sandbox_id, struct error *err)
{
    const struct error plain = *err;

    for (const struct ending *ending = endings; ending < endings + ENDINGS_KEPT; ending++)
        if (ending->why && text_equal(ending->sandbox_id, sandbox_id) &&
            (!team || text_equal(ending->team, team)))
            error_write(err, plain.code, "%s: it has ended, since %s", plain.message, ending->why);
    return err->code;
}
