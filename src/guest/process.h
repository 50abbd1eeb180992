/* The commands that the host started. They run, and their output is kept, whether or not anybody listens. */
#pragma once

#include "guest/call.h"
#include "guest/output.h"

#include <sys/types.h>

/* Output is not read past a listener, so a slow one slows the command and loses nothing. */
struct listener {
    struct list link;
    uint64_t position;
};

struct process_output {
    int fd;
    enum guest_data kind;
    size_t left; /* at the cut-off: what was written and not yet read */
};

struct process {
    struct list link;
    pid_t pid;
    struct buffer request;
    struct command command; /* points into request */
    int input;
    struct process_output outputs[2];
    struct output output;
    struct list listeners;
    unsigned holders; /* calls that point here */
    int64_t kill_at_ms;
    uint64_t memory_kills_before;
    struct command_exit exit;
    bool exited;
    int64_t cut_off_at_ms;
    bool is_cut_off;
    bool ended; /* it has exited, and all that it wrote is in `output` */
    int64_t ended_at_ms;
};

/* Oldest first. */
extern struct list processes;

int processes_init(void);
void processes_step(void);

int process_start(struct cursor request, struct process **ret, struct error *err);
/* Decodes a request, and finds the running process that it names. */
int process_find(struct cursor payload, struct process_request *ret_request, struct process **ret,
                 struct error *err);
/* The same, but one that has just ended counts too, and for a replay any that is kept. */
int process_find_to_follow(struct cursor payload, struct process_request *ret_request, struct process **ret,
                           struct error *err);
/* Signals its whole process group; SIGKILL reaches the rest of its session too. */
void process_signal(struct process *process, int signal);

/* A call's first and last message about it. The second returns as an operation's step does. */
void process_announce(const struct process *process, struct call *call);
int process_tell_exit(const struct process *process, struct call *call);

struct process *process_hold(struct process *process);
void process_drop(struct process **process);
