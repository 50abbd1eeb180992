/* A pause that only freezes, a resume, and a command. */
#include "duel.h"
#include "travel.h"

static int pause_and_resume(const struct sandbox *sandbox, const void *argument, struct error *err)
{
    return sandbox_pause(sandbox, err) < 0 ? err->code : sandbox_resume(sandbox, err);
}

static const struct duel duel = {
    .name = "pause",
    .what = "Pause, resume, then `/bin/true` has exited",
    .bar = 0.15,
    .run = pause_and_resume,
};

int measure_pause(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};

    if (sandbox_create(&client, &sandbox, err) < 0)
        return err->code;
    return duel_run(&duel, bench, &sandbox, NULL, report, err);
}
