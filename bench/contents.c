#include "contents.h"

#include "base/memory.h"
#include "command.h"

static int run_script(const struct sandbox *sandbox, const char *script, struct error *err)
{
    return command_run(sandbox, (const char *[]){"/bin/sh", "-ec", script, NULL}, NULL, err);
}

int contents_fill(const struct sandbox *sandbox, size_t megabytes, struct error *err)
{
    _auto_free_ char *script = xasprintf("head -c %zuMB /dev/zero | split -b 1MB - part-", megabytes);

    return run_script(sandbox, script, err);
}

int contents_mark(const struct sandbox *sandbox, size_t mark, struct error *err)
{
    _auto_free_ char *script = xasprintf("echo %zu >mark", mark);

    return run_script(sandbox, script, err);
}

int contents_check(const struct sandbox *sandbox, size_t megabytes, size_t mark, struct error *err)
{
    _auto_free_ char *script =
        xasprintf("[ $(find . -size 1000000c | wc -l) = %zu ]; [ $(cat mark) = %zu ]", megabytes, mark);

    if (run_script(sandbox, script, err) == 0)
        return 0;
    error_prepend(err, "%s lacks the files that were saved", sandbox->path);
    return err->code;
}
