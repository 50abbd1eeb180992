#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/copy.h"
#include "cli/client/path.h"
#include "cli/client/remote_files.h"

#include <sys/stat.h>

static const char usage[] =
    "usage: hutch cp [OPTION]... SOURCE ID:PATH | ID:PATH DESTINATION\n"
    "Copies a file or folder into or out of a sandbox, as cp -r does. \"-\" is stdin or stdout.\n\n"
    "  -u, --user USER         read and write as USER, not as the template's user\n" COMMON_USAGE;

struct cp {
    struct command command;
    const char *user;
    const char *local;
    const char *remote; /* "ID:PATH" */
    bool inward;
};

/* As with scp, "./a:b" is the way to name a local file with a colon. */
static bool is_remote(const char *word)
{
    size_t length = strcspn(word, ":/");

    return length > 0 && word[length] == ':';
}

/* The sandbox says where its home is, so it would choose what the copy is called, and merged with. */
static int check_name_of_home(const struct cp *cp, const char *given, const char *home, struct error *err)
{
    const char *below = text_after(given, "~") ?: given;
    _auto_free_ char *name = path_name(home), *place = path_join(cp->local, name);
    struct stat st;

    if (cp->inward || *given == '/' || below[strspn(below, "/")] || stat(cp->local, &st) < 0 ||
        !S_ISDIR(st.st_mode) || (*name != '.' && lstat(place, &st) < 0))
        return 0;
    return error_set(
        err, -EEXIST,
        "the sandbox's home is %.200s, and would go to %.200s: if you want that, write its path in full",
        home, place);
}

static int copy(struct command *command, struct error *err)
{
    const struct cp *cp = container_of(command, struct cp, command);
    size_t id_length = strcspn(cp->remote, ":");
    _auto_free_ char *id = xmemdup(cp->remote, id_length);
    _auto_free_ char *path = NULL;
    struct copy_counts counts = {0};
    struct remote_sandbox sandbox;

    int r = remote_sandbox_open(&command->server, id, &sandbox, err);
    if (r < 0)
        return r;
    sandbox.user = cp->user;
    if ((r = remote_files_make_absolute(&sandbox, cp->remote + id_length + 1, &path, err)) < 0) {
        error_prepend(err, "cannot find the home folder for %s", cp->remote);
        return r;
    }

    if ((r = check_name_of_home(cp, cp->remote + id_length + 1, path, err)) < 0)
        return r;

    r = cp->inward ? copy_in(&sandbox, cp->local, path, &counts, err)
                   : copy_out(&sandbox, path, cp->local, &counts, err);
    if (r < 0 || !command->json)
        return r;
    return console_write_json(json_pack("{ss sI sI sI sI sI}", "id", sandbox.id, "files", counts.files,
                                        "folders", counts.folders, "symlinks", counts.symlinks, "skipped",
                                        counts.skipped, "bytes", counts.bytes),
                              err);
}

int command_cp(int argc, char **argv)
{
    static const struct option options[] = {{"user", required_argument, NULL, 'u'}, COMMON_OPTIONS};
    struct cp cp = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":u:rRh", options, NULL)) != -1;) {
        if (option == 'u')
            cp.user = optarg;
        else if (option == 'r' || option == 'R') /* It always is recursive. */
            continue;
        else if ((status = command_common_option(&cp.command, option, argv)) != GO_ON)
            return status;
    }
    if (argc - optind != 2 || !*argv[optind] || !*argv[optind + 1])
        return cli_wrong_call(usage, "cp needs a source and a destination");

    const char *source = argv[optind], *destination = argv[optind + 1];
    if (is_remote(source) == is_remote(destination))
        return cli_wrong_call(usage,
                              "exactly one side must be ID:PATH; write a local name with a colon as ./NAME");
    if (cp.command.json && text_equal(destination, "-"))
        return cli_wrong_call(usage, "--json and \"-\" cannot share standard output");
    cp.inward = is_remote(destination);
    cp.local = cp.inward ? source : destination;
    cp.remote = cp.inward ? destination : source;
    return command_perform(&cp.command, copy);
}
