/* Episodes of reinforcement learning, as in examples/rl_episodes.py: each is a sandbox made from one
 * snapshot. */
#include "bench.h"
#include "command.h"
#include "pace.h"
#include "travel.h"

/* The command fails unless it finds the snapshot's state, which it then spoils. */
static int play(struct client *client, const struct snapshot *snapshot, struct error *err)
{
    static const char *const act[] = {"/bin/rm", "/home/user/world", NULL};
    _auto_sandbox_ struct sandbox sandbox = {0};

    if (sandbox_create_from(client, snapshot->id, &sandbox, err) < 0 ||
        command_run(&sandbox, act, NULL, err) < 0)
        return err->code;
    return sandbox_kill(&sandbox, err);
}

int measure_episodes(const struct bench *bench, struct report *report, struct error *err)
{
    static const char *const prepare[] = {"/bin/touch", "/home/user/world", NULL};
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox world = {0};
    _auto_snapshot_ struct snapshot snapshot = {0};
    size_t count = bench_count(bench, 1000, 20);

    if (sandbox_create(&client, &world, err) < 0 || command_run(&world, prepare, NULL, err) < 0 ||
        snapshot_take(&world, false, &snapshot, err) < 0)
        return err->code;

    double start = now_ms();
    for (size_t i = 0; i < count; i++)
        if (check_interrupt(err) < 0 || play(&client, &snapshot, err) < 0)
            return err->code;
    report_figure(report, "Episodes: create from a snapshot of files, a command, kill", "%.1f a second",
                  (double)count / (now_ms() - start) * 1e3);
    report_note(report, "episodes: %zu, one after another.", count);
    return 0;
}
