/* From a manifest or an index to this machine's image, wherever its documents are kept. */
#pragma once

#include "images/registry/blob.h"

#define IMAGE_LAYERS_MAX 256

#define OCI_INDEX_TYPE "application/vnd.oci.image.index.v1+json"
#define OCI_MANIFEST_TYPE "application/vnd.oci.image.manifest.v1+json"
#define DOCKER_INDEX_TYPE "application/vnd.docker.distribution.manifest.list.v2+json"
#define DOCKER_MANIFEST_TYPE "application/vnd.docker.distribution.manifest.v2+json"

struct documents {
    /* The size has been checked, and the bytes will be. */
    int (*load)(void *context, const struct blob *blob, bool is_manifest, struct buffer *out,
                struct error *err);
    void *context;
};

/* These two set "layers" and "config" in `result`. An image for other machines is -ENOEXEC. */
int manifest_resolve(const struct documents *from, struct cursor manifest, json_t *result, struct error *err);
int manifest_resolve_descriptor(const struct documents *from, const json_t *descriptor, json_t *result,
                                struct error *err);
int manifest_refuse_schema_1(struct error *err);
/* Sets "config" in `result`, and "layers" to `count` objects that hold only a "diff_id". */
int manifest_read_configuration(struct cursor text, size_t count, json_t *result, struct error *err);
void manifest_set_layer(json_t *result, size_t index, const struct blob *blob);
int manifest_check_size(uint64_t total, uint64_t max_size, struct error *err);
/* Checks the descriptors of the layers, their number, and the sum of their sizes. */
int manifest_check_layers(const json_t *layers, uint64_t max_size, struct error *err);

/* For an entry of an index: false if it is a signature, an attestation or the like. */
bool manifest_may_be_image(const json_t *descriptor);
/* Those of the descriptors that suit this machine best: at least one. The caller owns the array. */
int manifest_pick_platform(const json_t *descriptors, json_t **ret, struct error *err);

/* Messages quote what registries and archives hold. Returns the code. */
int error_make_printable(struct error *err);
