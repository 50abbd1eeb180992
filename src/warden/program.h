/* Running the host's tools, and our own children. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Looks in PATH and the system's folders. Returns NULL or a string to free. */
char *program_find(const char *name);
/* Runs it to its end, showing only its standard error. */
int program_run(const char *const *argv, struct error *err);
/* Runs the text of a bash script with one argument, and keeps its standard output. */
int program_run_script(const char *name, struct cursor script, const char *argument, struct cursor input,
                       struct buffer *ret_output, struct error *err);
/* The same for one whose standard output is the reason of its failure. `arguments` ends with NULL. */
int program_run_helper(const char *name, struct cursor script, const char *const *arguments,
                       struct cursor input, struct error *err);
/* Turns a wait status into 0 or an error that names the program. */
int program_check_status(const char *name, int status, struct error *err);

/* In a new child: no signal blocked or ignored. */
void child_reset_signals(void);
/* Ends this process when `parent` does. A change of uid undoes it. */
void child_follow_parent(pid_t parent);
