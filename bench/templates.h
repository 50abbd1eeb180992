/* Templates, built with the hutch program as a user builds them. */
#pragma once

#include "bench.h"

#define IMAGE_NAME_SIZE 128

/* A zeroed one does not exist. */
struct built {
    const struct bench *bench;
    const char *name; /* borrowed */
    pid_t builder;    /* while the build runs */
};

struct image_reference {
    char text[IMAGE_NAME_SIZE];
};

#define _auto_built_ _auto_(built_discard)

/* `name` is one of those that bench/fill-registry pushes. */
struct image_reference image_in_registry(const struct bench *bench, const char *name);

/* `options` follow "hutch template build NAME", and end with NULL. */
int build_begin(const struct bench *bench, const char *name, const char *const *options, struct built *built,
                struct error *err);
/* Whether build_finish() would wait. */
bool build_is_running(const struct built *built);
int build_finish(struct built *built, struct error *err);
/* Both. The time goes into `samples`, which may be NULL. */
int build_run(const struct bench *bench, const char *name, const char *const *options, struct built *built,
              struct samples *samples, struct error *err);

/* One number of its entry in the server's list, such as "sizeBytes". */
int built_read(const struct built *built, const char *field, int64_t *ret, struct error *err);
/* Waits until a sandbox is waiting in its pool. */
int template_await_pool(const struct bench *bench, const char *name, struct error *err);
/* Deletes it if it exists, and prunes the cache, so that the next build starts from nothing. */
int built_forget(struct built *built, struct error *err);
/* The same, but only warns of a failure. */
void built_discard(struct built *built);

/* Writes back the filesystem of the server's state. */
int disk_sync(const struct bench *bench, struct error *err);
/* The same, and then lets the machine settle, so that a sample pays only for its own writes. */
int disk_settle(const struct bench *bench, struct error *err);
