/* What the commands that are API clients have in common. */
#pragma once

#include "base/error.h"
#include "cli/cli.h"
#include "cli/client/endpoint.h"

#include <getopt.h>

/* From an option parser: there is no exit status yet. */
#define GO_ON (-1)
/* Plus the signal's number, as in a shell. */
#define EXIT_BY_SIGNAL 128

enum {
    OPTION_STATE_DIR = 256,
    OPTION_JSON,
    OPTION_NO_TTY,
    OPTION_FIRST_OWN
};

/* Ends a table for getopt_long(). */
#define COMMON_OPTIONS                                                                                       \
    {"state-dir", required_argument, NULL, OPTION_STATE_DIR}, {"json", no_argument, NULL, OPTION_JSON},      \
        {"help", no_argument, NULL, 'h'},                                                                    \
    {                                                                                                        \
        0                                                                                                    \
    }

#define COMMON_USAGE                                                                                         \
    "      --json              print JSON\n"                                                                 \
    "      --state-dir DIR     use the server that runs from DIR, whatever E2B_API_URL says\n"               \
    "  -h, --help              print this help\n"

struct command {
    const char *usage;
    const char *state_dir;
    bool json;
    struct endpoint server; /* set by command_perform() */
};

/* Takes whatever getopt_long() returned that is not the command's own. Returns GO_ON or an exit status. */
int command_common_option(struct command *command, int option, char **argv);
/* For a command that has no others. Returns as the one above. */
int command_only_common_options(struct command *command, int argc, char **argv);
/* Adds the words between commas to the array. An empty one is added too, for the server to refuse. */
void command_add_list(const char *words, json_t *list);
/* Adds the "KEY=VALUE" given to `option` to *map, which may be NULL. Returns GO_ON or an exit status. */
int command_add_pair(const struct command *command, const char *option, const char *pair, json_t **map);
/* These two round up, and return GO_ON or an exit status. */
int command_read_timeout(const struct command *command, const char *text, uint64_t *ret_seconds);
int command_read_megabytes(const struct command *command, const char *option, const char *text,
                           uint64_t *ret);

/* Deletes what each name stands for under `route`. One that fails does not spare the rest. Returns as `work`
 * does. */
int command_delete_each(const struct command *command, const char *route, char *const *names,
                        struct error *err);

/* Finds the server, then runs `work` in a fiber. That returns an exit status, or -errno to have it reported.
 */
int command_perform(struct command *command, int (*work)(struct command *command, struct error *err));
