/* What the file routes share. */
#pragma once

#include "api/request.h"

/* Fills in the user, notes the path for the log, and opens the call. */
int file_call_open(struct request *request, struct guest_call *call, enum guest_operation operation,
                   struct file_request file, struct error *err);
/* The same, with the path that a field of request->body names. */
int file_call_open_at(struct request *request, struct guest_call *call, enum guest_operation operation,
                      const char *path_field, struct file_request file, struct error *err);
/* The next message, which must be an entry. It is valid until the next receive. */
int file_call_entry(struct guest_call *call, struct file_entry *ret, struct error *err);

/*
 * Passes on the rest of a read as the body of a reply that has begun. `message` and `r` are what the first
 * receive gave. A file that grows meanwhile is sent as long as it was. One that shrinks cuts the reply.
 */
int file_send_content(struct http_exchange *http, struct guest_call *call, struct guest_message message,
                      int r, struct error *err);

/* NULL if the message is malformed. */
json_t *describe_entry(struct cursor message);
json_t *describe_file_metadata(struct cursor metadata);
const char *path_last_name(const char *path);
