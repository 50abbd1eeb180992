/*
 * A monitor is the first process of a jail. It starts the runner, which is the program that has the sandbox's
 * kernel, and stands between that and the server. It outlives the server, and takes the guest to be hostile.
 */
#pragma once

#include "base/error.h"
#include "wire/monitor.h"

struct plan {
    struct monitor_plan fixed;
    struct cursor arguments, mounts, filter;
};

int plan_read(struct plan *ret, struct error *err);

/* --- One for each tier */

/* Takes the runner's ends of the channel and the side link. Returns when it needs no more mounts. */
int runner_start(const struct plan *plan, int channel_fd, int side_fd, struct error *err);
/* It stays halted afterwards, whatever the outcome. */
int runner_save(int folder_fd, struct error *err);
/* Does nothing unless it is halted. */
int runner_go_on(struct error *err);
/* Takes the socket, in the place of any before, and tells on it of each program that the guest starts. */
int runner_watch_execs(int out_fd, struct error *err);
void runner_step(void);

/* --- children.c */

int children_prepare(struct error *err);
/*
 * Starts a program that has `fds` from 0 on, where -1 stands for /dev/null and LOG for our log. `set_up` may
 * be NULL, runs in the child, and sets errno.
 */
#define LOG (-2)
pid_t child_start(struct cursor arguments, const int *fds, int count, int (*set_up)(void), struct error *err);
/* Fails with its last words. */
int child_await(pid_t pid, struct error *err);
/* Reaps, and reads the log. */
void children_step(void);
/* Why the runner has gone. */
int children_explain(struct error *err);

/* --- relay.c: the guest channel */

void relay_open(int guest_fd);
/* -EPIPE once the guest has closed it. */
int relay_step(bool guest_may_read);

/* --- exits.c: the guest's traffic goes on into the jail's network, where egress captures it */

bool exits_receive(const struct frame *frame);
void exits_step(void);

/* --- withdraw.c */

/* Takes the mounts away, and gives up all but what the rest of its work needs. */
int withdraw(const struct plan *plan, struct error *err);
