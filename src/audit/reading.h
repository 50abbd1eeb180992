/* Reading the audit trail, in pages that are each quick however many events there are. */
#pragma once

#include "audit/record.h"

struct audit_page {
    const char *team;
    const char *sandbox; /* may be NULL */
    const char *types;   /* may be NULL. With commas between them; "file" and "file.*" match "file.read" */
    int64_t since_ms;
    int64_t limit;
    int64_t after; /* moves on, also past those that do not match */
    int64_t
        before; /* unless 0, it reads backwards from there. That then moves, and `after` is where it began */

    struct buffer lines;
    bool has_more;
    int64_t reached_ms; /* the time of the last event that was looked at */
};

/* As trail_transact(), but one at a time, so that the writer never queues behind more than one. */
int audit_read_in_turn(bool synced, int (*work)(void *argument, struct error *err), void *argument,
                       struct error *err);
/* `types` is as a page has them. */
bool audit_type_is_among(const char *types, struct cursor type);

int audit_read_page(struct audit_page *page, struct error *err);
/* All up to it is on the disk, so that no power loss takes back a head that somebody has kept. */
int audit_read_head(const char *team, struct chain *ret, struct error *err);
int audit_read_output(const char *team, int64_t seq, struct buffer *out, struct error *err);
