/* The tools: what they take, and what they do. */
#pragma once

#include "api/mcp/job.h"

struct parameter {
    const char *name;
    enum {
        PARAMETER_TEXT,
        PARAMETER_NUMBER,
        PARAMETER_FLAG
    } type;
    bool is_required;
    const char *description;
    int64_t least, most; /* of a number */
};

/* One call to a tool, while its client waits. */
struct call {
    const struct caller *caller;
    json_t *arguments; /* checked against the tool's parameters */
    struct job *job;   /* a reference to the one that it started or took over, if any */
};

#define PARAMETERS_MAX 7

struct tool {
    const char *name;
    const char *description;
    struct parameter parameters[PARAMETERS_MAX];
    bool needs_sandbox; /* it also takes the parameter "sandbox" */
    bool only_reads;
    /* One of the two. Work is done in a job, and an answer by the call itself. */
    int (*work)(struct job *job, struct error *err);
    int (*answer)(struct call *call, json_t **ret_result, struct error *err);
};

#define TIMEOUT_PARAMETER                                                                                    \
    {                                                                                                        \
        "timeout", PARAMETER_NUMBER, false, "Seconds after which it is stopped. Default: 600", 1,            \
            TIMEOUT_SECONDS_MAX                                                                              \
    }
#define WAIT_PARAMETER                                                                                       \
    {                                                                                                        \
        "wait", PARAMETER_NUMBER, false,                                                                     \
            "Seconds to wait for its end before answering with the output so far. 0 answers at once", 0,     \
            WAIT_SECONDS_MAX                                                                                 \
    }

extern const struct tool run_command_tool, run_code_tool, get_output_tool, stop_job_tool, read_file_tool,
    write_file_tool, edit_file_tool, list_files_tool, search_files_tool, get_url_tool, snapshot_tool,
    rollback_tool, fork_tool, discard_tool, status_tool;

/* The array of tools/list. */
json_t *tools_describe(void);
const struct tool *tool_find(const char *name);
/* The result of tools/call, which also tells of the tool's own failures. NULL if the fiber was cancelled. */
json_t *tool_call(const struct tool *tool, struct call *call);
/* How long the call is to wait for a job. */
int64_t call_patience_ms(const struct call *call);
