/*
 * The commands that carry parcels, which sandbox/parcel.h describes. Each says: fields of its order -> its
 * result. All take image, login?, insecure, proxy, roots and is_plain, and give is_plain, which says that the
 * registry was found to speak no TLS.
 */
#pragma once

#include "images/images.h"
#include "images/registry/repository.h"
#include "wire/transit.h"

/*
 * A part is cut into blobs of this size at most. One is held in memory and sent whole, which every registry
 * takes, and which can be tried again.
 */
#define PARCEL_BLOB_SIZE (32 * MIB)

/* key, and the bytes on standard input -> blobs */
int parcel_push_part(struct repository *repository, const json_t *order, json_t *result, struct error *err);
/* tag, and {description, blobs} on standard input -> name. A description is sealed, and in base64. */
int parcel_push(struct repository *repository, const json_t *order, json_t *result, struct error *err);
/* name -> description */
int parcel_pull(struct repository *repository, const json_t *order, json_t *result, struct error *err);
/* name, key, first, count: which of its blobs. The bytes go to standard output. */
int parcel_pull_part(struct repository *repository, const json_t *order, json_t *result, struct error *err);
/* name */
int parcel_remove(struct repository *repository, const json_t *order, json_t *result, struct error *err);
/* tree, site, scratch, key, tag -> name. No parcel, but a plain image for the pod tier. */
int pod_push_image(struct repository *repository, const json_t *order, json_t *result, struct error *err);

/* Gives its descriptor. */
int registry_upload(struct repository *repository, const char *type, struct cursor bytes, json_t **ret,
                    struct error *err);
/* Sets the result's name. */
int registry_put_manifest(struct repository *repository, const char *tag, json_t *config, json_t *layers,
                          json_t *result, struct error *err);

/* The context under which every part is sealed. Their keys keep them apart. */
#define PART_CONTEXT "part"
int order_key(const json_t *order, struct transit_key *ret, struct error *err);
/* Of the parcel that the order names, and checked against that name. -ENOENT if it is gone. */
int parcel_get_manifest(struct repository *repository, const json_t *order, json_t **ret, struct error *err);
