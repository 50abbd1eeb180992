/*
 * A node's steps in a move. A gateway may repeat any of them at any time. -ESTALE says that a step can never
 * succeed on this node, and why.
 */
#pragma once

#include "sandbox/fence.h"

/* Of a parcel's description and of its parts. */
#define MOVE_VERSION 1

/*
 * Pauses and fences it, and leaves its parcel in the registry. Its passage then has the ticket and the
 * parcel. On failure it goes on as it was.
 */
int sandbox_depart(struct sandbox *sandbox, struct error *err);
/* Makes a fenced copy from that parcel. On failure nothing of it is left. */
int sandbox_arrive(const char *id, const char *parcel, char ret_ticket[TICKET_SIZE], struct error *err);
/* Lifts the fence, and resumes it if it was running. One that is not fenced is no error. */
int sandbox_settle(struct sandbox *sandbox, const char *ticket, struct error *err);
/* Does nothing unless it is fenced with that ticket. */
int sandbox_discard(struct sandbox *sandbox, const char *ticket, struct error *err);

/* At the start, before it is taken over: undoes a departure or an arrival that was cut short. */
int sandbox_undo_broken_move(struct sandbox *sandbox, struct error *err);

/* For whoever has its turn. Stores that, and then resumes it if it is owed time. */
int sandbox_lift_fence(struct sandbox *sandbox, struct error *err);
