/* `hutch run --workspace` on a large project: its start, and git and a build there against the same outside.
 */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "templates.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#define OWNER "41001" /* not the sandbox's user, so that git's index does not fit by chance */
#define AS_OWNER "setpriv", "--reuid", OWNER, "--regid", OWNER, "--clear-groups"

/* Takes the numbers of files and of sources. The files are older than the index, as in a real project. */
static const char make_project[] =
    "import os, subprocess, sys\n"
    "def put(path, text):\n"
    "    os.makedirs(os.path.dirname(path), exist_ok=True)\n"
    "    open(path, 'w').write(text)\n"
    "    os.utime(path, (1e9, 1e9))\n"
    "files, sources = map(int, sys.argv[1:])\n"
    "for i in range(files - sources):\n"
    "    put(f'lib/{i // 1000}/{i // 25}/{i}.h', f'int value{i}(int);\\n' * 100)\n"
    "for i in range(sources):\n"
    "    used = ''.join(f'#include \"lib/{j // 1000}/{j // 25}/{j}.h\"\\n' for j in range(i, 900, 45))\n"
    "    put(f'src/{i}.c', f'#include <stdio.h>\\n{used}int f{i}(void) {{ return puts(\"{i}\"); }}\\n')\n"
    "put('./Makefile', 'CFLAGS = -O2 -I.\\nall.a: $(patsubst %.c,%.o,$(wildcard src/*.c))\\n\\tar rc $@ "
    "$^\\n')\n"
    "for words in ('init -q', 'add .', '-c user.name=a -c user.email=a@a -c gc.auto=0 commit -qm a'):\n"
    "    subprocess.run(['git', *words.split()], check=True)\n";

/* Both print lines of a name and microseconds. A folder that was copied is no mount point. */
#define ANNOUNCE "echo started ${EPOCHREALTIME/.}; echo sandbox $E2B_SANDBOX_ID; mountpoint -q .\n"
static const char work[] =
    ANNOUNCE "timed() { local at=${EPOCHREALTIME/.}; \"${@:2}\"; echo $1 $((${EPOCHREALTIME/.} - at)); }\n"
             "status() { git status --porcelain >/tmp/status; [[ ! -s /tmp/status ]]; }\n"
             "timed first status; for i in 1 2 3 4 5; do timed status status; done\n"
             "timed build make -s; rm all.a src/*.o";

struct timings {
    struct samples start, first_status, status, build;
};

struct projects {
    const struct bench *bench;
    char *place, *large, *empty;
    struct timings of_empty, of_large, inside, outside, unused;
};

static void projects_free(struct projects *self)
{
    struct timings *all[] = {&self->of_empty, &self->of_large, &self->inside, &self->outside, &self->unused};
    struct error ignored;

    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        samples_free(&all[i]->start);
        samples_free(&all[i]->first_status);
        samples_free(&all[i]->status);
        samples_free(&all[i]->build);
    }
    if (self->large)
        scratch_run(&self->bench->scratch, (const char *[]){"rm", "-rf", self->place, NULL}, &ignored);
    free(self->place);
    free(self->large);
    free(self->empty);
}

/* With the sandbox's own programs, on a plain mount of the folder. */
#define OUTSIDE(self)                                                                                        \
    "bwrap", "--ro-bind", (self)->bench->scratch.rootfs, "/", "--dev", "/dev", "--proc", "/proc", "--perms", \
        "1777", "--tmpfs", "/tmp", "--bind", (self)->large, "/mnt", "--chdir", "/mnt", "--clearenv",         \
        "--setenv", "PATH", "/usr/bin", "--cap-add", "ALL", AS_OWNER

static int make_projects(struct projects *self, size_t files, size_t sources, struct error *err)
{
    _auto_free_ char *file_count = xasprintf("%zu", files), *source_count = xasprintf("%zu", sources);
    const struct scratch *scratch = &self->bench->scratch;
    char records[SCRATCH_PATH_SIZE];

    self->place = xasprintf("%s/hutch-bench.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    if (!mkdtemp(self->place) || setenv("XDG_STATE_HOME", scratch_path(scratch, "records", records), 1) < 0)
        return error_errno(err, "make %s", self->place);
    self->large = xasprintf("%s/large", self->place);
    self->empty = xasprintf("%s/empty", self->place);
    return scratch_run(scratch, (const char *[]){"install", "-d", "-o", OWNER, "-g", OWNER, self->large, self->empty, NULL}, err)
               ?: scratch_run(scratch, (const char *[]){OUTSIDE(self), "python3", "-c", make_project, file_count, source_count, NULL}, err)
               ?: disk_settle(self->bench, err);
}

/* Runs it, reads what it printed, and kills the sandbox that it left. */
static int sample(const struct projects *self, const char *const *argv, struct timings *into,
                  struct error *err)
{
    const struct scratch *scratch = &self->bench->scratch;
    _auto_buffer_ struct buffer log = {0};
    _auto_free_ char *sandbox = NULL;
    size_t starts = into->start.count;
    struct timespec began;
    struct error ignored;

    unlink(scratch->log);
    clock_gettime(CLOCK_REALTIME, &began);
    if (scratch_run(scratch, argv, err) < 0)
        return err->code;
    file_read(AT_FDCWD, scratch->log, MIB, &log);
    for (struct cursor rest = buffer_cursor(&log), line, name; cursor_field(&rest, '\n', &line);) {
        uint64_t us;

        if (!cursor_field(&line, ' ', &name))
            continue;
        if (cursor_equals(name, "sandbox") && !sandbox)
            sandbox = xmemdup(line.data, line.size);
        if (!text_to_u64(line, &us))
            continue;
        if (cursor_equals(name, "started"))
            us -= (uint64_t)began.tv_sec * 1000000 + (uint64_t)began.tv_nsec / 1000;
        samples_add(cursor_equals(name, "started")  ? &into->start
                    : cursor_equals(name, "first")  ? &into->first_status
                    : cursor_equals(name, "status") ? &into->status
                                                    : &into->build,
                    (double)us / 1000);
    }
    if (sandbox && *sandbox)
        scratch_run(scratch, (const char *[]){self->bench->hutch, "kill", sandbox, NULL}, &ignored);
    return into->start.count > starts ? disk_settle(self->bench, err)
                                      : error_set(err, -EPROTO, "the command in the project printed nothing");
}

static int sample_inside(const struct projects *self, const char *folder, const char *script,
                         struct timings *into, struct error *err)
{
    return sample(
        self,
        (const char *[]){self->bench->hutch, "run", "--workspace", folder, "--", "bash", "-ec", script, NULL},
        into, err);
}

static int take_round(struct projects *self, bool counts, struct error *err)
{
    for (int i = 0; i < (self->bench->quick ? 1 : 3); i++)
        if (sample_inside(self, self->empty, ANNOUNCE, counts ? &self->of_empty : &self->unused, err) < 0 ||
            sample_inside(self, self->large, ANNOUNCE, counts ? &self->of_large : &self->unused, err) < 0)
            return err->code;
    return sample(self, (const char *[]){OUTSIDE(self), "bash", "-ec", work, NULL},
                  counts ? &self->outside : &self->unused, err)
               ?: sample_inside(self, self->large, work, counts ? &self->inside : &self->unused, err);
}

int measure_workspace(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_(projects_free) struct projects self = {.bench = bench};
    size_t rounds = bench_count(bench, 7, 1), files = bench->quick ? 1000 : 50000,
           sources = bench->quick ? 3 : 100;

    if (make_projects(&self, files, sources, err) < 0)
        return err->code;
    for (size_t round = 0; round <= rounds; round++)
        if (take_round(&self, round > 0, err) < 0)
            return err->code;

    const struct comparison rows[] = {
        {"`hutch run --workspace`, until its command starts", &self.of_large.start, "an empty folder",
         &self.of_empty.start, .bar = 2},
        {"`git status` in a workspace", &self.inside.status, "outside", &self.outside.status, .bar = 1.3},
        {"The first `git status` of a sandbox", &self.inside.first_status, "outside",
         .theirs = &self.outside.first_status},
        {"A build in a workspace", &self.inside.build, "outside", &self.outside.build, .bar = 1.3}};
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        report_comparison(report, &rows[i]);
    report_note(report, "workspace: %zu files, of which %zu are compiled; %zu rounds.", files, sources,
                rounds);
    return 0;
}
