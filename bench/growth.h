/* Jobs that can be done at any size, to show that their cost grows no faster than they do. */
#pragma once

#include "bench.h"
#include "processes.h"

/* The part of a job that is measured. */
struct trial {
    const struct bench *bench;
    struct memory_watch memory;
    double started_at;
    double ms;
};

struct growing_job {
    const char *verb, *things; /* the size goes between them */
    size_t usual_size;
    int (*run)(struct trial *trial, struct client *client, size_t size, struct error *err);
};

int trial_begin(struct trial *trial, struct error *err);
int trial_end(struct trial *trial, struct error *err);

/* Ends with a zeroed one. */
extern const struct growing_job growing_jobs[];
