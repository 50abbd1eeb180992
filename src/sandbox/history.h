/*
 * What a node has noted of a sandbox, as a part of its parcel: its log, the decisions on its traffic, and the
 * commands whose ends the audit trail still awaits. It is JSON, an entry a line.
 */
#pragma once

#include "sandbox/parcel.h"
#include "sandbox/sandbox.h"

int history_send(const struct sandbox *sandbox, struct parcel *parcel, struct error *err);
/* Its row must be stored. */
int history_receive(struct sandbox *sandbox, struct parcel *parcel, struct error *err);
