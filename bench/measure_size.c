/* Creating from a large template, against a tiny one. */
#include "contenders.h"
#include "templates.h"

#define WARM_UP_ROUNDS 3
#define BAR 1.2

static int pull(const struct bench *bench, const char *image, const char *name, struct built *ret,
                int64_t *ret_size, struct error *err)
{
    const struct image_reference reference = image_in_registry(bench, image);

    return build_run(bench, name, (const char *[]){"--image", reference.text, NULL}, ret, NULL, err)
               ?: built_read(ret, "sizeBytes", ret_size, err);
}

int measure_size(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_built_ struct built large = {0}, tiny = {0};
    _auto_client_ struct client client = bench_client(bench);
    _auto_samples_ struct samples of_large = {0}, of_tiny = {0};
    size_t rounds = bench_count(bench, 100, 12);
    int64_t large_size = 0, tiny_size = 0;

    if (pull(bench, "large", "bench-large", &large, &large_size, err) < 0 ||
        pull(bench, "tiny", "bench-tiny", &tiny, &tiny_size, err) < 0 || disk_settle(bench, err) < 0)
        return err->code;

    const struct contender from_large = contender_of_template(large.name),
                           from_tiny = contender_of_template(tiny.name);
    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        bool counts = round >= WARM_UP_ROUNDS;

        if (contender_sample(&from_large, bench, &client, counts ? &of_large : NULL, err) < 0 ||
            contender_sample(&from_tiny, bench, &client, counts ? &of_tiny : NULL, err) < 0)
            return err->code;
    }

    report_comparison(report,
                      &(struct comparison){"Create from a large template, then `/bin/true` has exited",
                                           &of_large, "a tiny one", &of_tiny, .bar = BAR});
    report_note(report, "size: %zu samples of each, from templates of %.0f and %.0f MB.", rounds,
                (double)large_size / 1e6, (double)tiny_size / 1e6);
    return 0;
}
