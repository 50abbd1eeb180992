#include "templates.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "control.h"
#include "pace.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#define ARGUMENTS_MAX 16
#define DISK_SETTLE_MS 500
#define POLL_MS 20
#define PATIENCE_MS 60000
#define COMPLAINT "hutch: "

struct image_reference image_in_registry(const struct bench *bench, const char *name)
{
    struct image_reference reference;
    char authority[AUTHORITY_SIZE];

    snprintf(reference.text, sizeof reference.text, "%.100s/%s", address_format(&bench->registry, authority),
             name);
    return reference;
}

int build_begin(const struct bench *bench, const char *name, const char *const *options, struct built *built,
                struct error *err)
{
    const char *argv[ARGUMENTS_MAX + 1] = {bench->hutch, "template", "build", name};

    for (size_t count = 4; *options && count < ARGUMENTS_MAX;)
        argv[count++] = *options++;
    unlink(bench->scratch.log);
    if (scratch_spawn(&bench->scratch, argv, &built->builder, err) < 0)
        return err->code;
    built->bench = bench;
    built->name = name;
    return 0;
}

bool build_is_running(const struct built *built)
{
    siginfo_t ended = {0};

    return waitid(P_PID, (id_t)built->builder, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;
}

int build_finish(struct built *built, struct error *err)
{
    _auto_buffer_ struct buffer log = {0}, said = {0};
    int status;

    if (waitpid(built->builder, &status, 0) < 0)
        return error_errno(err, "wait for the build of %s", built->name);
    built->builder = 0;
    if (status == 0)
        return 0;

    /* The build's log comes before the cause. */
    file_read(AT_FDCWD, built->bench->scratch.log, MIB, &log);
    text_add_printable(&said, cursor_of_string(strstr(buffer_text(&log), COMPLAINT) ?: buffer_text(&log)));
    return error_set(err, -EIO, "the build of %s failed: %s", built->name, buffer_text(&said));
}

int build_run(const struct bench *bench, const char *name, const char *const *options, struct built *built,
              struct samples *samples, struct error *err)
{
    double start = now_ms();

    if (build_begin(bench, name, options, built, err) < 0 || build_finish(built, err) < 0)
        return err->code;
    if (samples)
        samples_add(samples, now_ms() - start);
    return 0;
}

static int template_read(const struct bench *bench, const char *name, const char *field, int64_t *ret,
                         struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_json_ json_t *list = NULL;

    if (control_call(&client, &(struct call){"GET", "/hutch/v1/templates", NULL, 200}, &list, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(json_get_text(json_array_get(list, i), "id"), name)) {
            *ret = json_get_integer(json_array_get(list, i), field);
            return 0;
        }
    }
    return error_set(err, -ENOENT, "the server does not list the template %s", name);
}

int built_read(const struct built *built, const char *field, int64_t *ret, struct error *err)
{
    return template_read(built->bench, built->name, field, ret, err);
}

int template_await_pool(const struct bench *bench, const char *name, struct error *err)
{
    for (double deadline = now_ms() + PATIENCE_MS; now_ms() < deadline;) {
        int64_t waiting = 0;

        if (template_read(bench, name, "warm", &waiting, err) < 0 || pause_for(POLL_MS, err) < 0)
            return err->code;
        if (waiting > 0)
            return 0;
    }
    return error_set(err, -ETIMEDOUT, "the pool of %s does not fill", name);
}

int built_forget(struct built *built, struct error *err)
{
    const struct bench *bench = take_pointer(&built->bench);

    if (!bench)
        return 0;

    /* This cancels a build that is still running. */
    int r = scratch_run(&bench->scratch, (const char *[]){bench->hutch, "template", "rm", built->name, NULL},
                        err);
    if (built->builder)
        waitpid(built->builder, NULL, 0);
    built->builder = 0;
    return r ?: scratch_run(&bench->scratch, (const char *[]){bench->hutch, "template", "prune", NULL}, err);
}

void built_discard(struct built *built)
{
    struct error err;

    if (built->bench)
        unlink(built->bench->scratch.log);
    if (built_forget(built, &err) < 0)
        fprintf(stderr, "hutch-bench: %s\n", err.message);
}

int disk_sync(const struct bench *bench, struct error *err)
{
    _auto_close_ int fd = open(bench->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || syncfs(fd) < 0 ? error_errno(err, "write %s to disk", bench->state_dir) : 0;
}

int disk_settle(const struct bench *bench, struct error *err)
{
    return disk_sync(bench, err) ?: settle(DISK_SETTLE_MS, err);
}
