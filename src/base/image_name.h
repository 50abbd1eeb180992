/* The name of an image in a registry, by Docker's rules. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#define DOCKER_HUB "docker.io"
#define DIGEST_PREFIX "sha256:"
#define DIGEST_SIZE (sizeof DIGEST_PREFIX + 64)

struct image_name {
    char registry[AUTHORITY_SIZE]; /* as address_format() writes it */
    char repository[256];
    char tag[129];            /* empty only if there is a digest */
    char digest[DIGEST_SIZE]; /* may be empty; else it counts, and the tag does not */
};

/* [docker://][REGISTRY/]REPOSITORY[:TAG][@DIGEST]. "alpine" is docker.io/library/alpine:latest. */
int image_name_parse(const char *text, struct image_name *ret, struct error *err);
/* The full form, to free(). */
char *image_name_format(const struct image_name *name);

/* "sha256:" and 64 hexadecimal digits in lower case. */
bool digest_is_valid(const char *text);

#if defined(__x86_64__)
#define OCI_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define OCI_ARCHITECTURE "arm64"
#else
#error "OCI's name for this processor is missing"
#endif
