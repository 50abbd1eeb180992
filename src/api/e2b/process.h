/* What the process routes share. */
#pragma once

#include "api/request.h"

/* Reads {"process": {"pid" or "tag"}}. The tag points into `message`. */
int process_read_selector(const json_t *message, struct process_request *ret, struct error *err);
/* Reads {"pty": {"size": {"cols", "rows"}}}. Returns 1 if there is a "pty", else 0. */
int process_read_terminal(const json_t *message, uint32_t *ret_columns, uint32_t *ret_rows,
                          struct error *err);
int process_call_open(struct request *request, struct guest_call *call, enum guest_operation operation,
                      const struct process_request *selector, struct error *err);

/* In process_events.c: passes on a start or attach call, to the end of the reply. */
int process_follow(struct request *request, struct guest_call *call, bool is_starter, struct error *err);
