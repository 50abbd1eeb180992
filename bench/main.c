/* hutch-bench: runs measures against a server on this machine and prints a Markdown table. */
#include "authority.h"
#include "base/config.h"
#include "base/file.h"
#include "base/local_server.h"
#include "base/memory.h"
#include "base/text.h"
#include "bench.h"
#include "fetch.h"
#include "host.h"
#include "pace.h"
#include "trail.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

#define EXIT_USAGE 2
#define COUNT_MAX 100000

static const char usage[] =
    "usage: sudo hutch-bench [OPTION...] [MEASURE...]\n"
    "\n"
    "Measures: create, burst, exec, writer, stream, egress, idle, many, pause, snapshot, fork, rollback,\n"
    "episodes, growth, gvisor, microvm, tiers, pull, rebuild, size, warm, workspace, cell, audit,\n"
    "gateway. With none, all run.\n"
    "\n"
    "  --state-dir DIR   the running server's state folder (" DEFAULT_STATE_DIR ")\n"
    "  --rootfs DIR      the root filesystem for the other runtimes\n"
    "  --ca-dir DIR      where --make-ca wrote; egress needs it, and a server set up as by scripts/bench\n"
    "  --make-ca DIR     only write a CA for egress into that folder\n"
    "  --hutch FILE      the hutch program, for pull, rebuild, size, warm and workspace. They prune the "
    "build cache\n"
    "  --registry URL    one that bench/fill-registry has filled, for pull and size\n"
    "  --short-trail DIR the state folder of a second server, for audit. scripts/bench fills both trails\n"
    "  --gateway URL     one whose only node is the server, for gateway. That also needs:\n"
    "  --gateway-pid N   its process\n"
    "  --fleet-ca FILE   the certificate that has signed the node's\n"
    "  --alone           run no other runtime, for profiling\n"
    "  --count N         rounds (burst, stream, egress), sandboxes (idle, many) or samples (the rest)\n"
    "  --quick           small counts and sizes: shows that the measures work, but proves no bar\n"
    "\n"
    "Exit status: 0 if every bar is met, 1 if one is missed or a measure fails, 2 for a wrong call.\n";

static const struct measure {
    const char *name;
    measure_function *run;
    bool runs_others;
    bool needs_ca;
    bool builds;
    bool pulls;
    bool goes_first; /* memory that other measures left behind would be reused, and so not be counted */
} measures[] = {
    {"create", measure_create, .runs_others = true},
    {"burst", measure_burst, .runs_others = true},
    {"exec", measure_exec, .runs_others = true},
    {"writer", measure_writer, .runs_others = false},
    {"stream", measure_stream, .runs_others = false},
    {"egress", measure_egress, .needs_ca = true},
    {"idle", measure_idle, .goes_first = true},
    {"many", measure_many, .runs_others = false},
    {"pause", measure_pause, .runs_others = true},
    {"snapshot", measure_snapshot, .runs_others = false},
    {"fork", measure_fork, .runs_others = true},
    {"rollback", measure_rollback, .runs_others = true},
    {"episodes", measure_episodes, .runs_others = false},
    {"growth", measure_growth, .runs_others = false},
    {"gvisor", measure_gvisor, .runs_others = true},
    {"microvm", measure_microvm, .runs_others = true},
    {"tiers", measure_tiers, .runs_others = false},
    {"pull", measure_pull, .builds = true, .pulls = true, .goes_first = true},
    {"rebuild", measure_rebuild, .builds = true},
    {"size", measure_size, .builds = true, .pulls = true},
    {"warm", measure_warm, .builds = true},
    {"workspace", measure_workspace, .builds = true},
    {"cell", measure_cell, .runs_others = false},
    {"audit", measure_audit, .runs_others = false},
    {"gateway", measure_gateway, .runs_others = false},
};

#define MEASURE_COUNT ARRAY_SIZE(measures)

struct options {
    const char *state_dir;
    const char *rootfs;
    const char *make_ca_in;
    bool wanted[MEASURE_COUNT];
    bool runs_others;
    bool builds;
    bool help;
};

static int read_measures(char **names, const struct bench *bench, struct options *options, struct error *err)
{
    for (char **name = names; *name; name++) {
        size_t i = 0;

        while (i < MEASURE_COUNT && !text_equal(measures[i].name, *name))
            i++;
        if (i == MEASURE_COUNT)
            return error_set(err, -EINVAL, "there is no measure named \"%s\"", *name);
        options->wanted[i] = true;
    }
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        options->wanted[i] |= !names[0];
        options->runs_others |= options->wanted[i] && measures[i].runs_others && !bench->alone;
        if (options->wanted[i] && measures[i].needs_ca && !bench->ca_dir)
            return error_set(err, -EINVAL, "%s needs --ca-dir", measures[i].name);
        if (options->wanted[i] && measures[i].run == measure_audit && !bench->short_trail_dir)
            return error_set(err, -EINVAL, "audit needs --short-trail");
        if (options->wanted[i] && measures[i].run == measure_gateway &&
            !(*bench->gateway.host && bench->gateway_pid && bench->fleet_ca))
            return error_set(err, -EINVAL, "gateway needs --gateway, --gateway-pid and --fleet-ca");
        options->builds |= options->wanted[i] && measures[i].builds;
        if (options->builds && (!bench->hutch || !options->rootfs))
            return error_set(err, -EINVAL, "%s needs --hutch and --rootfs", measures[i].name);
        if (options->wanted[i] && measures[i].pulls && !*bench->registry.host)
            return error_set(err, -EINVAL, "%s needs --registry", measures[i].name);
        if (options->runs_others && !options->rootfs)
            return error_set(err, -EINVAL, "%s needs --rootfs, or --alone", measures[i].name);
    }
    return 0;
}

static int read_options(int argc, char **argv, struct bench *bench, struct options *options,
                        struct error *err)
{
    static const struct option known[] = {
        {"state-dir", required_argument, NULL, 's'},
        {"rootfs", required_argument, NULL, 'r'},
        {"ca-dir", required_argument, NULL, 'd'},
        {"make-ca", required_argument, NULL, 'm'},
        {"hutch", required_argument, NULL, 'p'},
        {"registry", required_argument, NULL, 'g'},
        {"short-trail", required_argument, NULL, 't'},
        {"gateway", required_argument, NULL, 'G'},
        {"gateway-pid", required_argument, NULL, 'P'},
        {"fleet-ca", required_argument, NULL, 'C'},
        {"alone", no_argument, NULL, 'a'},
        {"count", required_argument, NULL, 'c'},
        {"quick", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t count;

    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            options->state_dir = optarg;
            break;
        case 'r':
            options->rootfs = optarg;
            break;
        case 'd':
            bench->ca_dir = optarg;
            break;
        case 'm':
            options->make_ca_in = optarg;
            return 0;
        case 'p':
            bench->hutch = optarg;
            break;
        case 'g':
            if (!address_parse_url(optarg, &bench->registry) || bench->registry.tls)
                return error_set(err, -EINVAL, "--registry must be a URL such as http://127.0.0.1:5000");
            break;
        case 't':
            bench->short_trail_dir = optarg;
            break;
        case 'G':
            if (!address_parse_url(optarg, &bench->gateway) || bench->gateway.tls)
                return error_set(err, -EINVAL, "--gateway must be a URL such as http://127.0.0.1:3001");
            break;
        case 'P':
            if (!text_to_u64(cursor_of_string(optarg), &count) || count > INT32_MAX)
                return error_set(err, -EINVAL, "--gateway-pid must be a process's number");
            bench->gateway_pid = (pid_t)count;
            break;
        case 'C':
            bench->fleet_ca = optarg;
            break;
        case 'a':
            bench->alone = true;
            break;
        case 'c':
            if (!text_to_u64(cursor_of_string(optarg), &count) || count == 0 || count > COUNT_MAX)
                return error_set(err, -EINVAL, "--count must be a number from 1 to %d", COUNT_MAX);
            bench->count = count;
            break;
        case 'q':
            bench->quick = true;
            break;
        case 'h':
            options->help = true;
            return 0;
        case ':':
            return error_set(err, -EINVAL, "%s needs a value", argv[optind - 1]);
        default:
            return error_set(err, -EINVAL, "there is no option %s", argv[optind - 1]);
        }
    }
    return read_measures(argv + optind, bench, options, err);
}

static int find_server(const char *state_dir, struct local_server *server, struct bench *bench,
                       struct error *err)
{
    _auto_free_ char *pid_path = xasprintf("%s/" STATE_PID_FILE, state_dir);
    uint64_t pid;

    if (local_server_find(state_dir, server, err) < 0)
        return err->code;
    if (!address_parse_url(server->local_url, &bench->server) || bench->server.tls)
        return error_set(err, -EINVAL, "cannot measure %s: have the server listen on loopback",
                         server->local_url);

    int r = file_read_u64(AT_FDCWD, pid_path, &pid);
    if (r < 0)
        return error_system(err, r, "read %s", pid_path);
    bench->state_dir = state_dir;
    bench->supervisor = (pid_t)pid;
    bench->api_key = server->api_key;
    /* For the hutch program, which would otherwise go to whatever server the caller's variables name. */
    if (setenv("E2B_API_URL", server->local_url, 1) < 0 ||
        setenv("E2B_SANDBOX_URL", server->local_url, 1) < 0 || setenv("E2B_API_KEY", server->api_key, 1) < 0)
        return error_errno(err, "set the E2B variables");
    return 0;
}

static int describe_run(const struct bench *bench, const struct options *options, struct report *report,
                        struct error *err)
{
    _auto_buffer_ struct buffer machine = {0}, runc = {0}, bubblewrap = {0};

    host_describe(&machine);
    report_note(report, "Machine: %s", buffer_text(&machine));
    if (options->runs_others) {
        if (scratch_version(&bench->scratch, "runc", &runc, err) < 0 ||
            scratch_version(&bench->scratch, "bwrap", &bubblewrap, err) < 0)
            return err->code;
        report_note(report, "Against: %s, %s.", buffer_text(&runc), buffer_text(&bubblewrap));
    }
    if (bench->quick || bench->count)
        report_note(report, "**Not the full counts and sizes, so this run proves no bar.**");
    return 0;
}

static void run_measure(const struct measure *measure, const struct bench *bench, struct report *report)
{
    struct error err;

    fprintf(stderr, "Measuring %s\n", measure->name);
    if (measure->run(bench, report, &err) == 0)
        return;
    fprintf(stderr, "hutch-bench: %s: %s\n", measure->name, err.message);
    report_outcome(report, measure->name, "failed", "", false);
    report_note(report, "%s failed: %s", measure->name, err.message);
}

static void run_measures(const struct bench *bench, const struct options *options, struct report *reports)
{
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < MEASURE_COUNT && !is_interrupted(); i++)
            if (options->wanted[i] && measures[i].goes_first == (pass == 0))
                run_measure(&measures[i], bench, &reports[i]);
}

static int make_ca(const char *folder)
{
    struct error err;

    if (authority_make(folder, &err) == 0)
        return 0;
    fprintf(stderr, "hutch-bench: %s\n", err.message);
    return 1;
}

int main(int argc, char **argv)
{
    struct options options = {.state_dir = DEFAULT_STATE_DIR};
    struct report reports[MEASURE_COUNT + 1] = {0}; /* the last is about the run itself */
    struct bench bench = {0};
    struct local_server server;
    struct error err;

    if (argc > 1 && text_equal(argv[1], FETCH_OPTION))
        return fetch_main(argc - 2, argv + 2);
    if (argc > 1 && text_equal(argv[1], FILL_TRAIL_OPTION))
        return trail_fill_main(argc - 2, argv + 2);
    if (read_options(argc, argv, &bench, &options, &err) < 0) {
        fprintf(stderr, "hutch-bench: %s\n%s", err.message, usage);
        return EXIT_USAGE;
    }
    if (options.help)
        return fputs(usage, stdout) < 0;
    if (options.make_ca_in)
        return make_ca(options.make_ca_in);

    catch_interrupts();
    bool failed =
        find_server(options.state_dir, &server, &bench, &err) < 0 ||
        ((options.runs_others || options.builds) && scratch_open(&bench.scratch, options.rootfs, &err) < 0) ||
        describe_run(&bench, &options, &reports[MEASURE_COUNT], &err) < 0;
    if (failed) {
        fprintf(stderr, "hutch-bench: %s\n", err.message);
    } else {
        run_measures(&bench, &options, reports);
        reports_print(reports, ARRAY_SIZE(reports));
    }

    scratch_close(&bench.scratch);
    for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
        failed |= reports[i].missed;
        report_free(&reports[i]);
    }
    return failed || is_interrupted();
}
