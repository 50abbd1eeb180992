/* A command in a sandbox that has the user's streams and signals, as `run` and `exec` start one. */
#pragma once

#include "cli/client/command.h"
#include "cli/client/remote_sandbox.h"

/* Options end at the first word that is none, so that the command keeps its own. */
#define FOREGROUND_SHORT_OPTIONS "+:u:w:e:tih"

#define FOREGROUND_OPTIONS                                                                                   \
    {"user", required_argument, NULL, 'u'}, {"workdir", required_argument, NULL, 'w'},                       \
        {"env", required_argument, NULL, 'e'}, {"tty", no_argument, NULL, 't'},                              \
        {"no-tty", no_argument, NULL, OPTION_NO_TTY}, {"interactive", no_argument, NULL, 'i'},               \
        COMMON_OPTIONS

#define FOREGROUND_USAGE                                                                                     \
    "  -u, --user USER         run as USER, not as the template's user\n"                                    \
    "  -w, --workdir DIR       run in DIR\n"                                                                 \
    "  -e, --env KEY[=VALUE]   set a variable; without a value, to the one it has here\n"                    \
    "  -t, --tty, --no-tty     give it a terminal, or none (default: if stdin and stdout are "               \
    "one)\n" COMMON_USAGE

struct foreground {
    struct command command;
    char **words; /* ends with NULL; none means a login shell */
    const char *user;
    const char *workdir;
    json_t *environment;
    enum {
        TTY_AUTO,
        TTY_ALWAYS,
        TTY_NEVER
    } tty;
    /* How long to wait for the command after passing on a signal to end. 0: as long as it takes. */
    int64_t grace_ms;
    const char *if_not_found; /* optional: added to the line that says that there is no such program */
    bool may_have_run;        /* set by foreground_run() */
};

/* As command_common_option(), for FOREGROUND_OPTIONS. */
int foreground_option(struct foreground *foreground, int option, char **argv);
/* Needs signals_catch(). Returns the exit status or -errno. */
int foreground_run(struct foreground *foreground, struct remote_sandbox *sandbox, struct error *err);
