#include "runc.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define WORDS_MAX 5

const struct runtime runtime_runc = {"runc", {"runc"}};

struct container {
    char id[48];
    char bundle[SCRATCH_PATH_SIZE];
};

static struct container container_of(const struct scratch *scratch, unsigned number)
{
    struct container c;

    snprintf(c.id, sizeof c.id, "hutch-bench-%d-%u", getpid(), number);
    scratch_path(scratch, c.id, c.bundle);
    return c;
}

/* runc puts a relative path beneath our own cgroup on v1, but beside it on v2. */
static json_t *cgroup_path(const char *id)
{
    _auto_buffer_ struct buffer text = {0};
    struct cursor own;

    file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text);

    struct cursor rest = buffer_cursor(&text);
    if (cursor_accept(&rest, "0::") && cursor_field(&rest, '\n', &own))
        return json_sprintf("%.*s/%s", (int)own.size, (const char *)own.data, id);
    return json_string(id);
}

static int load_default_spec(const struct scratch *scratch, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    char path[SCRATCH_PATH_SIZE];

    if (access(scratch_path(scratch, "config.json", path), F_OK) < 0 &&
        scratch_run(scratch, (const char *[]){"runc", "spec", "--bundle", scratch->path, NULL}, err) < 0)
        return err->code;

    int r = file_read(AT_FDCWD, path, MIB, &text);
    return r < 0 ? error_system(err, r, "read runc's default spec")
                 : json_parse(buffer_cursor(&text), ret, err);
}

int runc_prepare(const struct scratch *scratch, unsigned number, const char *const *argv, struct error *err)
{
    struct container c = container_of(scratch, number);
    _auto_free_ char *path = xasprintf("%s/config.json", c.bundle);
    _auto_json_ json_t *spec = NULL;

    if (load_default_spec(scratch, &spec, err) < 0)
        return err->code;

    json_t *process = json_object_get(spec, "process"), *arguments = json_object_get(process, "args");
    json_array_clear(arguments);
    for (; *argv; argv++)
        json_array_append_new(arguments, json_string(*argv));
    json_object_set_new(process, "terminal", json_false());
    json_object_set_new(json_object_get(spec, "root"), "path", json_string(scratch->rootfs));
    json_object_set_new(json_object_get(spec, "linux"), "cgroupsPath", cgroup_path(c.id));

    if (mkdir(c.bundle, 0700) < 0 || json_dump_file(spec, path, JSON_COMPACT) < 0)
        return error_errno(err, "write %s", path);
    return 0;
}

/* Those of `words` that are NULL are left out. */
static int call(const struct runtime *runtime, const struct scratch *scratch,
                const char *const words[WORDS_MAX], struct error *err)
{
    const char *argv[ARRAY_SIZE(runtime->command) + 2 + WORDS_MAX] = {0};
    char state[SCRATCH_PATH_SIZE];
    size_t count = 0;

    for (; runtime->command[count]; count++)
        argv[count] = runtime->command[count];
    argv[count++] = "--root";
    argv[count++] = scratch_path(scratch, runtime->name, state);
    for (size_t i = 0; i < WORDS_MAX; i++)
        if (words[i])
            argv[count++] = words[i];
    return scratch_run(scratch, argv, err);
}

int runc_run(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
             const char *option, struct error *err)
{
    struct container c = container_of(scratch, number);

    return call(runtime, scratch, (const char *[WORDS_MAX]){"run", "--bundle", c.bundle, option, c.id}, err);
}

int runc_exec(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
              const char *program, struct error *err)
{
    struct container c = container_of(scratch, number);

    return call(runtime, scratch, (const char *[WORDS_MAX]){"exec", c.id, program}, err);
}

int runc_delete(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
                struct error *err)
{
    struct container c = container_of(scratch, number);
    /* runc keeps a folder for each container, and runsc a file. */
    _auto_free_ char *folder = xasprintf("%s/%s/%s", scratch->path, runtime->name, c.id);
    _auto_free_ char *file = xasprintf("%s_sandbox:%s.state", folder, c.id);

    if (access(folder, F_OK) < 0 && access(file, F_OK) < 0)
        return 0;
    return call(runtime, scratch, (const char *[WORDS_MAX]){"delete", "--force", c.id}, err);
}
