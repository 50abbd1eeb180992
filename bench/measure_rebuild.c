/* Building a Dockerfile again with nothing changed, against its first build. */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "command.h"
#include "templates.h"

#include <fcntl.h>

#define NAME "bench-rebuild"
#define LEAVE_MARK "cat /proc/sys/kernel/random/uuid >>/src/marks"

static const char dockerfile[] = "FROM base\n"
                                 "COPY include /src/include\n"
                                 "RUN tar -czf /src/include.tar.gz -C /src include && " LEAVE_MARK "\n"
                                 "COPY Dockerfile /src/\n"
                                 "RUN " LEAVE_MARK "\n";

/* A RUN that runs leaves another mark, and a COPY that runs makes files with another time of change. */
static const char show_effects[] = "cat /src/marks; stat -c %z /src/include /src/Dockerfile";

struct rebuilds {
    const struct bench *bench;
    char context[SCRATCH_PATH_SIZE];
    struct samples first, again;
    struct buffer effects; /* of the latest build */
    size_t with_steps_run;
};

static void rebuilds_free(struct rebuilds *self)
{
    samples_free(&self->first);
    samples_free(&self->again);
    buffer_free(&self->effects);
}

static int make_context(struct rebuilds *self, struct error *err)
{
    const struct scratch *scratch = &self->bench->scratch;
    const char *context = scratch_path(scratch, "context", self->context);
    _auto_free_ char *headers = xasprintf("%s/usr/include", scratch->rootfs),
                     *path = xasprintf("%s/Dockerfile", context);

    int r = folder_make(context, 0755) ?: file_create(AT_FDCWD, path, cursor_of_string(dockerfile), 0644);
    if (r < 0)
        return error_system(err, r, "write %s", path);
    return scratch_run(scratch, (const char *[]){"cp", "-a", headers, context, NULL}, err);
}

/* Returns 1 if the steps' effects are not those of the build before. */
static int build(struct rebuilds *self, struct built *built, struct samples *samples, struct error *err)
{
    _auto_client_ struct client client = bench_client(self->bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_buffer_ struct buffer before = self->effects;

    self->effects = (struct buffer){0};
    if (disk_settle(self->bench, err) < 0 ||
        build_run(self->bench, NAME, (const char *[]){self->context, NULL}, built, samples, err) < 0 ||
        sandbox_create_from(&client, NAME, &sandbox, err) < 0 ||
        command_output(&sandbox, (const char *[]){"/bin/sh", "-ec", show_effects, NULL}, &self->effects,
                       err) < 0)
        return err->code;
    return !text_equal(buffer_text(&before), buffer_text(&self->effects));
}

static int build_twice(struct rebuilds *self, bool counts, struct error *err)
{
    _auto_built_ struct built built = {0};
    int r = build(self, &built, counts ? &self->first : NULL, err);

    if (r == 0)
        return error_set(err, -EPROTO, "a first build shows no sign that its steps have run");
    if (r < 0 || (r = build(self, &built, counts ? &self->again : NULL, err)) < 0)
        return r;
    self->with_steps_run += (size_t)r;
    return built_forget(&built, err);
}

int measure_rebuild(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_(rebuilds_free) struct rebuilds self = {.bench = bench};
    size_t rounds = bench_count(bench, 5, 1);

    if (make_context(&self, err) < 0)
        return err->code;
    for (size_t round = 0; round <= rounds; round++)
        if (build_twice(&self, round > 0, err) < 0)
            return err->code;

    _auto_free_ char *share = xasprintf("%zu of %zu", self.with_steps_run, rounds + 1);
    report_outcome(report, "Unchanged rebuilds that ran a step", share, "none", self.with_steps_run == 0);
    report_comparison(report, &(struct comparison){"An unchanged rebuild", &self.again, "the first build",
                                                   .theirs = &self.first});
    report_note(report, "rebuild: %zu samples of each.", rounds);
    return 0;
}
