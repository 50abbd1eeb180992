/*
 * A parcel is what one node leaves in the fleet's registry for another: a description, and any number of
 * named parts. It is an OCI manifest whose configuration is the sealed description. Each part is sealed under
 * a key of its own, which the description holds, so the workshop that carries it can open nothing else.
 *
 * A parcel's `subject`, such as "sandbox ID", says what it is, and it opens only as that.
 *
 * The errors are -ENOENT for one that is not in the registry, -EBADMSG for one that was changed or is of
 * another subject or key, -EPROTONOSUPPORT for a later format, and -EREMOTEIO if the registry is away or
 * refuses.
 */
#pragma once

#include "base/image_name.h"
#include "sandbox/workshop.h"

/* A parcel is named by its manifest's digest. */
#define PARCEL_NAME_SIZE DIGEST_SIZE

/* Zeroed means closed. It must stay in place while it is open. One part at a time is added or read. */
struct parcel {
    struct source part; /* the one that is being read */
    struct aide courier;
    struct tool reader;
    char name[PARCEL_NAME_SIZE];
    char subject[100];
    json_t *description;
    json_t *parts;
    json_t *blobs; /* of the parts that have been added */
};

#define _auto_parcel_ _auto_(parcel_close)

int parcel_begin(struct parcel *parcel, const char *subject, struct error *err);
/* Reads to the end. If that is a program's output, check its exit before the parcel is sent. */
int parcel_add(struct parcel *parcel, const char *part, struct source *from, struct error *err);
int parcel_add_stream(struct parcel *parcel, const char *part, struct stream *from, struct error *err);
/* Borrows the description. The parcel then has its `name`. */
int parcel_send(struct parcel *parcel, json_t *description, struct error *err);

/* The parcel then has its `description`, which is authentic. */
int parcel_open(struct parcel *parcel, const char *name, const char *subject, struct error *err);
bool parcel_has(const struct parcel *parcel, const char *part);
/* Its `part` then gives those bytes. Each is authentic, and they are whole once it has given its end. */
int parcel_read(struct parcel *parcel, const char *part, struct error *err);
/* Reads, and finishes the stream only if all is well. */
int parcel_read_into(struct parcel *parcel, const char *part, struct stream *to, struct error *err);

/* The parts of one that was not sent are left to the registry's garbage collection. */
void parcel_close(struct parcel *parcel);

/* One that is gone already is no error. */
int parcel_delete(const char *name, struct error *err);

/* As tool_run(), for a command about another repository under cluster.registry. */
int registry_run(struct aide *workshop, const char *command, const char *repository, json_t *order,
                 json_t **ret_result, struct error *err);
