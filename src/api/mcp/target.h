/* The sandbox that a job works in. */
#pragma once

#include "api/mcp/inner.h"
#include "api/mcp/job.h"

/* The one that is meant where a call names none. "" before the first is made. */
const char *target_default(const struct caller *caller);
/* Finds it among the session's, or makes the first, and has it running. Sets job->sandbox. */
int target_prepare(struct job *job, struct error *err);
/* For a task: keeps the job's sandbox from its deadline. */
void target_keep_awake(void *job);
/* How far ahead a deadline is set. */
json_int_t target_lease_seconds(const struct caller *caller);

const char *target_id(const struct job *job);
/* Where commands start. "" stands for the user's home. */
const char *target_workdir(const struct job *job);
/* Adds the path as a command would read it. */
void target_add_path(const struct job *job, const char *path, struct buffer *out);

/* A request to its data plane, which gets the headers that lead there. Fails as inner_ask() does. */
int target_ask(const struct job *job, uint16_t port, struct inner_request request, struct inner *ret,
               struct error *err);
/* The same for a POST of JSON. Takes the reference. */
int target_post(const struct job *job, uint16_t port, const char *path, json_t *body, struct inner *ret,
                struct error *err);
/* The same for /files, with the job's argument "path". `fields` and `content` may be empty. */
int target_file(const struct job *job, const char *method, const char *fields, struct cursor content,
                struct inner *ret, struct error *err);
