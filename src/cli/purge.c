#include "cli/cli.h"

#include "base/config.h"
#include "base/text.h"
#include "warden/purge.h"

#include <getopt.h>
#include <stdio.h>
#include <strings.h>

static const char usage[] =
    "usage: hutch purge [--state-dir DIR] [--yes]\n"
    "\n"
    "Ends every sandbox of a stopped server, and removes its mounts, cgroups, loop device and files, with\n"
    "all snapshots, volumes, templates, keys and the audit trail. It asks first.\n"
    "\n"
    "  --state-dir DIR   the server's (" DEFAULT_STATE_DIR ")\n"
    "  --yes             do not ask\n";

static void add_names(struct buffer *out, const char *label, const json_t *names)
{
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name) {
        buffer_add_text(out, i == 0 ? label : ", ");
        text_add_printable(out, cursor_of_string(json_string_value(name)));
    }
    buffer_add_text(out, json_array_size(names) > 0 ? "\n" : "");
}

static void show_plan(const struct purge *purge)
{
    _auto_buffer_ struct buffer text = {0};

    buffer_add_text(&text, "State folder:      ");
    text_add_printable(&text, cursor_of_string(purge->state.path));
    buffer_printf(&text, "\nSandboxes to end:  %zu\n", json_object_size(purge->sandboxes));
    add_names(&text, "To remove:         ", purge->names);
    add_names(&text, "Not hutch's, kept: ", purge->strangers);
    fputs(buffer_text(&text), stderr);
}

static bool is_confirmed(void)
{
    char line[16];

    fputs("Every snapshot, volume, template, key and audit event goes for good. Purge? [y/N] ", stderr);
    if (!fgets(line, sizeof line, stdin)) {
        fputc('\n', stderr);
        return false;
    }
    line[strcspn(line, "\r\n")] = '\0';
    return strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0;
}

static int purge_folder(const char *state_dir, bool asks)
{
    _auto_(purge_free) struct purge purge;
    struct error err;

    if (purge_survey(state_dir, &purge, &err) < 0)
        return cli_fail("%s", err.message);
    show_plan(&purge);
    if (asks && !is_confirmed())
        return cli_fail("nothing was removed: answer yes, or give --yes");
    return purge_run(&purge, &err) < 0 ? cli_fail("%s", err.message) : EXIT_SUCCESS;
}

int command_purge(int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'},
        {"yes", no_argument, NULL, 'y'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *state_dir = DEFAULT_STATE_DIR;
    bool asks = true;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'd')
            state_dir = optarg;
        else if (option == 'y')
            asks = false;
        else if (option == 'h')
            return fputs(usage, stdout) < 0;
        else
            return cli_bad_option(usage, option, argv);
    }
    if (optind < argc)
        return cli_wrong_call(usage, "purge takes no argument \"%s\": name a folder with --state-dir",
                              argv[optind]);
    return purge_folder(state_dir, asks);
}
