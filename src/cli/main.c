#include "cli/cli.h"

#include "base/text.h"

#include <stdio.h>

const struct subcommand subcommands[] = {
    {"serve", command_serve, "run the server"},
    {"env", command_env, "print the variables that point the E2B SDKs at it"},
    {"console", command_console, "print a link that signs a browser in to the web console"},
    {"doctor", command_doctor, "check what this host can do, and how to mend what it cannot"},
    {"purge", command_purge, "remove a stopped server's sandboxes and state folder"},
    {"run", command_run, "run a command in a fresh sandbox"},
    {"exec", command_exec, "run a command in a sandbox that exists"},
    {"mcp", command_mcp, "serve a sandbox's tools to an MCP client, on standard input and output"},
    {"ls", command_ls, "list the sandboxes"},
    {"cp", command_cp, "copy files into or out of a sandbox"},
    {"logs", command_logs, "show a sandbox's log, or a command's output"},
    {"kill", command_kill, "end sandboxes"},
    {"pause", command_pause, "freeze a sandbox"},
    {"resume", command_resume, "let a paused sandbox run on"},
    {"snapshot", command_snapshot, "save a sandbox with its memory; list and delete snapshots"},
    {"fork", command_fork, "make running copies of a sandbox"},
    {"rollback", command_rollback, "take a sandbox back to a snapshot"},
    {"undo", command_undo, "take back the last change to a sandbox's files"},
    {"diff", command_diff, "show which files a sandbox has changed"},
    {"apply", command_apply, "write a workspace's changes back to its folder"},
    {"template", command_template, "build what sandboxes start from, out of an image or a Dockerfile"},
    {"volume", command_volume, "keep folders that outlive sandboxes"},
    {"net", command_net, "show what a sandbox tried to reach, and what came of it"},
    {"allow", command_allow, "let a sandbox reach more hosts"},
    {"secret", command_secret, "keep credentials that sandboxes use but never see"},
    {"key", command_key, "make, list and revoke the API keys of teams"},
    {"quota", command_quota, "limit what a team may use"},
    {"rules", command_rules, "say what is denied, what waits for approval, and what trips a wire"},
    {"approvals", command_approvals, "list what waits, and approve or deny it"},
    {"release", command_release, "let a sandbox that a tripwire froze be resumed"},
    {"audit", command_audit, "show who did what, and check that the record is whole"},
    {"replay", command_replay, "do what a sandbox was told again, and show where the results differ"},
    {"usage", command_usage, "show what teams use, beside their quotas"},
    {"gateway", command_gateway, "serve the API of a fleet on Kubernetes"},
    {"node", command_node, "list a fleet's nodes, or wait until one is drained"},
    {"completion", command_completion, "print a shell's script for completing these commands"},
    {"manual", command_manual, "print the manual page"},
    {"internal-complete", command_internal_complete, NULL},
    {"internal-api", command_internal_api, NULL},
    {"internal-pod", command_internal_pod, NULL},
    {"internal-egress", command_internal_egress, NULL},
};
const size_t subcommand_count = ARRAY_SIZE(subcommands);

static void print_help(FILE *to)
{
    fputs("usage: hutch COMMAND [OPTION]...\n\nDisposable computers for AI agents, on your own machine.\n\n",
          to);
    for (size_t i = 0; i < subcommand_count; i++)
        if (subcommands[i].summary)
            fprintf(to, "  %-12s%s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\n\"hutch COMMAND --help\" says more.\n", to);
}

int main(int argc, char **argv)
{
    const struct subcommand *nearest = subcommands;

    if (argc < 2) {
        print_help(stderr);
        return EXIT_WRONG_CALL;
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help")) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (text_equal(argv[1], "--version") || text_equal(argv[1], "version")) {
        puts("hutch " HUTCH_VERSION);
        return EXIT_SUCCESS;
    }

    for (const struct subcommand *command = subcommands; command < subcommands + subcommand_count;
         command++) {
        if (text_equal(argv[1], command->name))
            return command->run(argc - 1, argv + 1);
        if (command->summary && text_distance(argv[1], command->name) < text_distance(argv[1], nearest->name))
            nearest = command;
    }
    return cli_wrong_call("usage: hutch COMMAND [OPTION]...", "unknown command \"%s\": the nearest is %s",
                          argv[1], nearest->name);
}
