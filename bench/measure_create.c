/* From nothing until /bin/true has exited, one at a time. */
#include "contenders.h"

#define WARM_UP_ROUNDS 3

static const struct {
    const struct contender *contender;
    struct comparison row;
} field[] = {
    {&contender_hutch, {0}},
    {&contender_runc, {.against = "`runc run`", .bar = 0.3}},
    {&contender_runc_kept, {.against = "`runc run --keep`"}},
    {&contender_bubblewrap, {.against = "bubblewrap", .bar = 1, .bar_is_aim = true}},
    {&contender_bare, {.against = "bare system calls"}},
};

#define FIELD_SIZE ARRAY_SIZE(field)

/* The stride varies so that each contender follows each other one, whose leftovers it may pay for. */
static size_t turn(size_t round, size_t place)
{
    _Static_assert(FIELD_SIZE == 5, "a stride reaches every contender only if their number is prime");

    return place * (1 + round % (FIELD_SIZE - 1)) % FIELD_SIZE;
}

static int race(const struct bench *bench, size_t rounds, struct samples *samples, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);

    for (size_t round = 0; round < rounds; round++) {
        for (size_t place = 0; place < (bench->alone ? 1 : FIELD_SIZE); place++) {
            size_t i = turn(round, place);

            if (contender_sample(field[i].contender, bench, &client, samples ? &samples[i] : NULL, err) < 0)
                return err->code;
        }
    }
    return 0;
}

int measure_create(const struct bench *bench, struct report *report, struct error *err)
{
    struct samples samples[FIELD_SIZE] = {0};
    size_t rounds = bench_count(bench, 200, 12);

    int r = race(bench, WARM_UP_ROUNDS, NULL, err);
    if (r == 0)
        r = race(bench, rounds, samples, err);
    if (r == 0) {
        for (size_t i = 1; i < (bench->alone ? 2 : FIELD_SIZE); i++) {
            struct comparison row = field[i].row;

            row.what = "Create, then `/bin/true` has exited";
            row.ours = &samples[0];
            row.theirs = &samples[i];
            report_comparison(report, &row);
        }
        report_note(report, "create: %zu samples of each.", rounds);
    }
    for (size_t i = 0; i < FIELD_SIZE; i++)
        samples_free(&samples[i]);
    return r;
}
