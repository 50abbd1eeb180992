/* The commands. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include "base/cleanup.h"

#define EXIT_WRONG_CALL 2

struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL keeps it out of the help, the completions and the manual */
};

extern const struct subcommand subcommands[];
extern const size_t subcommand_count;

int command_serve(int argc, char **argv);
int command_gateway(int argc, char **argv);
int command_node(int argc, char **argv);
int command_env(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_purge(int argc, char **argv);
int command_run(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_ls(int argc, char **argv);
int command_cp(int argc, char **argv);
int command_logs(int argc, char **argv);
int command_kill(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_snapshot(int argc, char **argv);
int command_fork(int argc, char **argv);
int command_rollback(int argc, char **argv);
int command_undo(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_apply(int argc, char **argv);
int command_key(int argc, char **argv);
int command_console(int argc, char **argv);
int command_rules(int argc, char **argv);
int command_approvals(int argc, char **argv);
int command_release(int argc, char **argv);
int command_audit(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_usage(int argc, char **argv);
int command_quota(int argc, char **argv);
int command_template(int argc, char **argv);
int command_volume(int argc, char **argv);
int command_mcp(int argc, char **argv);
int command_net(int argc, char **argv);
int command_allow(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_completion(int argc, char **argv);
int command_manual(int argc, char **argv);
/* The shells' scripts call this. */
int command_internal_complete(int argc, char **argv);
/* The warden starts these; people do not. */
int command_internal_api(int argc, char **argv);
int command_internal_pod(int argc, char **argv);
int command_internal_egress(int argc, char **argv);

/* Prints "hutch: <message>" on standard error, safe for a terminal. Returns EXIT_FAILURE. */
_printf_(1, 2) int cli_fail(const char *format, ...);
/* The same, followed by the first line of `usage`. Returns EXIT_WRONG_CALL. */
_printf_(2, 3) int cli_wrong_call(const char *usage, const char *format, ...);
/* For getopt_long() with an option string that starts with ":": reports the ':' or '?' that it returned. */
int cli_bad_option(const char *usage, int result, char **argv);
