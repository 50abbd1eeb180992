#include "cli/cli.h"

#include "base/config.h"
#include "base/json.h"
#include "base/text.h"
#include "warden/host_checks.h"

#include <getopt.h>
#include <stdio.h>

static const char usage[] =
    "usage: hutch doctor [--fix WHAT] [--state-dir DIR] [--json]\n"
    "\n"
    "Says what this host can do, what is missing, and how to mend it. Exits 1 if the server could not "
    "start.\n"
    "\n"
    "  --fix WHAT        first mend: \"packages\" installs them, \"modules\" loads them,\n"
    "                    \"criu\" builds one unless the host's works, and \"gvisor\" and \"microvm\"\n"
    "                    fetch those tiers into the state folder\n"
    "  --state-dir DIR   the server's (" DEFAULT_STATE_DIR ")\n"
    "  --json            as an array of objects\n";

static int print_findings(const struct finding *findings, size_t count, bool as_json)
{
    static const char *const grades[] = {
        [FINDING_OK] = "ok", [FINDING_NOTE] = "note", [FINDING_PROBLEM] = "problem"};
    _auto_buffer_ struct buffer table = {0}, json = {0};
    _auto_json_ json_t *items = json_array();
    bool has_problem = false;

    for (const struct finding *finding = findings; finding < findings + count; finding++) {
        has_problem |= finding->grade == FINDING_PROBLEM;
        json_array_append_new(items, json_pack("{ss ss so}", "id", finding->subject, "status",
                                               grades[finding->grade], "message", json_text(finding->text)));
        buffer_printf(&table, "%-8s %-10s ", grades[finding->grade], finding->subject);
        text_add_printable(&table, cursor_of_string(finding->text));
        buffer_add_u8(&table, '\n');
    }
    json_write(&json, items);
    buffer_add_u8(&json, '\n');
    fputs(buffer_text(as_json ? &json : &table), stdout);
    return has_problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_doctor(int argc, char **argv)
{
    static const struct option options[] = {
        {"fix", required_argument, NULL, 'f'},
        {"state-dir", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *state_dir = DEFAULT_STATE_DIR, *to_fix = NULL;
    struct finding findings[FINDINGS_MAX];
    bool as_json = false;
    struct error err;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'f')
            to_fix = optarg;
        else if (option == 'd')
            state_dir = optarg;
        else if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return fputs(usage, stdout) < 0;
        else
            return cli_bad_option(usage, option, argv);
    }
    if (optind < argc)
        return cli_wrong_call(usage, "doctor takes no argument \"%s\"", argv[optind]);
    if (to_fix && host_fix(to_fix, state_dir, &err) < 0)
        return err.code == -EINVAL ? cli_wrong_call(usage, "%s", err.message) : cli_fail("%s", err.message);
    return print_findings(findings, host_check(state_dir, findings), as_json);
}
