/* From an image in a registry to a tree on disk, against skopeo and umoci. */
#include "base/file.h"
#include "base/memory.h"
#include "command.h"
#include "pace.h"
#include "processes.h"
#include "templates.h"

#include <fcntl.h>

#define NAME "bench-pull"
#define IMAGE "large"
#define CHECK_FILES "cd /opt && md5sum -c -s sums"
#define MEMORY_MOST_MB 100
#define WATCH_EVERY_MS 10

struct race {
    const struct bench *bench;
    struct image_reference image;
    size_t layers;
    uint64_t compressed_size;
    struct samples ours, theirs, theirs_synced;
};

static void race_free(struct race *race)
{
    samples_free(&race->ours);
    samples_free(&race->theirs);
    samples_free(&race->theirs_synced);
}

static int read_manifest(struct race *race, struct error *err)
{
    static const struct request request = {"GET", "/v2/" IMAGE "/manifests/latest",
                                           .fields =
                                               "Accept: application/vnd.oci.image.manifest.v1+json\r\n"};
    _auto_client_ struct client client = client_for(&race->bench->registry, NULL);
    _auto_buffer_ struct buffer body = {0};
    _auto_json_ json_t *manifest = NULL;

    if (client_send(&client, &request, err) < 0 || client_expect(&client, 200, err) < 0 ||
        client_read_body(&client, &body, err) < 0 || json_parse(buffer_cursor(&body), &manifest, err) < 0) {
        error_prepend(err, "cannot read the manifest of %s", race->image.text);
        return err->code;
    }

    const json_t *layers = json_object_get(manifest, "layers");
    race->layers = json_array_size(layers);
    for (size_t i = 0; i < race->layers; i++)
        race->compressed_size += (uint64_t)json_get_integer(json_array_get(layers, i), "size");
    return 0;
}

static uint64_t loopback_bytes(void)
{
    _auto_buffer_ struct buffer text = {0};
    const char *line =
        file_read(AT_FDCWD, "/proc/net/dev", MIB, &text) < 0 ? NULL : strstr(buffer_text(&text), " lo:");

    return line ? strtoull(line + strlen(" lo:"), NULL, 10) : 0;
}

static int check_was_cold(const struct race *race, uint64_t bytes_before, const char *who, struct error *err)
{
    if (loopback_bytes() - bytes_before >= race->compressed_size)
        return 0;
    return error_set(err, -EPROTO, "%s did not download all of %s: something still holds its layers", who,
                     race->image.text);
}

static int check_files(const struct bench *bench, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};

    if (sandbox_create_from(&client, NAME, &sandbox, err) == 0 &&
        command_run(&sandbox, (const char *[]){"/bin/sh", "-c", CHECK_FILES, NULL}, NULL, err) == 0)
        return 0;
    error_prepend(err, "cannot find the image's files in the template");
    return err->code;
}

/* Watching takes processor time, so this pull is the warm-up. As the first, it finds no freed memory to
 * reuse. */
static int watch_ours(const struct race *race, struct report *report, struct error *err)
{
    const struct bench *bench = race->bench;
    _auto_(memory_watch_free) struct memory_watch watch = {0};
    _auto_built_ struct built built = {0};
    uint64_t bytes_before = loopback_bytes();
    int64_t size;

    if (memory_watch_start(&watch, bench->supervisor, "hutch-images", err) < 0 ||
        build_begin(bench, NAME, (const char *[]){"--image", race->image.text, NULL}, &built, err) < 0)
        return err->code;
    while (build_is_running(&built))
        if (memory_watch_look(&watch, err) < 0 || pause_for(WATCH_EVERY_MS, err) < 0)
            return err->code;
    if (build_finish(&built, err) < 0 || check_was_cold(race, bytes_before, "hutch", err) < 0 ||
        built_read(&built, "sizeBytes", &size, err) < 0)
        return err->code;
    if (!watch.has_seen_worker)
        return error_set(err, -ESRCH, "no process named %s was seen during the pull", watch.worker);

    report_amount(report, "Peak memory of a pull", (double)watch.peak / 1e6, "MB", MEMORY_MOST_MB);
    report_note(report, "pull: the image has %.0f MB, in %zu layers that gzip makes %.0f MB.",
                (double)size / 1e6, race->layers, (double)race->compressed_size / 1e6);
    return built_forget(&built, err);
}

/* A sandbox holds its template for a moment after its end, which would keep the next pull from being cold. */
static int time_ours(struct race *race, bool is_last, struct error *err)
{
    const char *options[] = {"--image", race->image.text, NULL};
    _auto_built_ struct built built = {0};
    uint64_t bytes_before = loopback_bytes();

    if (disk_settle(race->bench, err) < 0 ||
        build_run(race->bench, NAME, options, &built, &race->ours, err) < 0 ||
        check_was_cold(race, bytes_before, "hutch", err) < 0 ||
        (is_last && check_files(race->bench, err) < 0))
        return err->code;
    return built_forget(&built, err);
}

static int time_theirs_in(struct race *race, const char *folder, bool counts, struct error *err)
{
    const struct bench *bench = race->bench;
    _auto_free_ char *from = xasprintf("docker://%s", race->image.text),
                     *to = xasprintf("oci:%s/layout:image", folder), *bundle = xasprintf("%s/bundle", folder);
    const char *copy[] = {
        "skopeo", "--insecure-policy", "copy", "--quiet", "--src-tls-verify=false", from, to, NULL};
    const char *unpack[] = {"umoci", "unpack", "--image", to + strlen("oci:"), bundle, NULL};
    uint64_t bytes_before = loopback_bytes();

    unlink(bench->scratch.log);
    if (disk_settle(bench, err) < 0)
        return err->code;

    double start = now_ms();
    if (scratch_run(&bench->scratch, copy, err) < 0 || scratch_run(&bench->scratch, unpack, err) < 0)
        return err->code;

    double unpacked_at = now_ms();
    if (disk_sync(bench, err) < 0)
        return err->code;
    if (counts) {
        samples_add(&race->theirs_synced, now_ms() - start);
        samples_add(&race->theirs, unpacked_at - start);
    }
    return check_was_cold(race, bytes_before, "skopeo", err);
}

/* On the disk that the server writes to. */
static int time_theirs(struct race *race, bool counts, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/bench-pull.XXXXXX", race->bench->state_dir);
    const char *remove[] = {"rm", "-rf", "--one-file-system", folder, NULL};
    struct error ignored;

    if (race->bench->alone)
        return 0;
    if (!mkdtemp(folder))
        return error_errno(err, "make a folder in %s", race->bench->state_dir);

    int r = time_theirs_in(race, folder, counts, err);
    int removed = scratch_run(&race->bench->scratch, remove, r < 0 ? &ignored : err);
    return r ?: removed;
}

static int note_versions(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_buffer_ struct buffer skopeo = {0}, umoci = {0};

    if (scratch_version(&bench->scratch, "skopeo", &skopeo, err) < 0 ||
        scratch_version(&bench->scratch, "umoci", &umoci, err) < 0)
        return err->code;
    report_note(report, "pull: against %s and %s.", buffer_text(&skopeo), buffer_text(&umoci));
    return 0;
}

int measure_pull(const struct bench *bench, struct report *report, struct error *err)
{
    static const char what[] = "Pull and unpack an image";
    _auto_(race_free) struct race race = {.bench = bench, .image = image_in_registry(bench, IMAGE)};
    size_t rounds = bench_count(bench, 5, 1);

    if (read_manifest(&race, err) < 0 || watch_ours(&race, report, err) < 0 ||
        time_theirs(&race, false, err) < 0)
        return err->code;
    for (size_t round = 0; round < rounds; round++)
        if (time_ours(&race, round + 1 == rounds, err) < 0 || time_theirs(&race, true, err) < 0)
            return err->code;

    report_comparison(report, &(struct comparison){what, &race.ours, "`skopeo copy`, `umoci unpack`",
                                                   &race.theirs, .bar = 1});
    report_note(report, "pull: %zu samples of each.", rounds);
    if (bench->alone)
        return 0;
    report_comparison(report, &(struct comparison){what, &race.ours, "the same, and a sync",
                                                   .theirs = &race.theirs_synced});
    return note_versions(bench, report, err);
}
