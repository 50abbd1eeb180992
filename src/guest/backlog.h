/* The host's bytes on their way into a descriptor that may be slow. The call's window bounds them. */
#pragma once

#include "guest/call.h"

struct backlog {
    struct buffer bytes;
    size_t unreturned_credit;
};

void backlog_add(struct backlog *backlog, struct cursor payload);
/* Writes what it can. Returns 1 once nothing is left, 0 while it waits, or -errno. */
int backlog_write(struct backlog *backlog, struct call *call, int fd);
void backlog_free(struct backlog *backlog);
