/* Makes audit events of requests. Each is stored before the client hears of its outcome. */
#pragma once

#include "api/request.h"

/* The data of the request's next event, for its handler to add to. */
json_t *recorder_facts(struct request *request);
void recorder_note_path(struct request *request, const char *user, const char *path);

/* For a failure whose message quotes what was sent: the trail gets this one instead. */
void recorder_reword_failure(struct request *request, const char *message);

/* The route's own event, once. `failure` may be NULL. */
void recorder_outcome(struct request *request, const struct error *failure);
/* For a request that was not admitted. */
void recorder_refusal(struct request *request, const struct error *why);
/* One more event, with the facts so far. It does not wait. */
void recorder_event(struct request *request, const char *type);

/* With audit.uploads: each piece of a file, and then the whole, which gets an event if it is small enough. */
void recorder_add_upload(struct request *request, struct cursor piece);
void recorder_end_upload(struct request *request, const char *path, bool has_metadata);

/* The name that the request's events share. */
const char *recorder_run(struct request *request);
/* A command or a cell has an event before the guest hears of it, and one with its output at its end. */
void recorder_begin_run(struct request *request, const char *type, const char *end_type);
void recorder_add_output(struct request *request, struct cursor bytes);
void recorder_end_run(struct request *request, const struct error *failure);
/* The command goes on without the request, and gets its event when it does end. */
void recorder_leave_run(struct request *request);
