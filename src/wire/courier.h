/*
 * The link on which api has egress post to the operator's receivers. It is not the link for policies, so that
 * no create queues behind a body. api names a receiver only by its place in the settings.
 */
#pragma once

#include "base/error.h"
#include "wire/sha256.h"

#define PARCEL_SIZE_MAX (32 * MIB)

/* Its body follows. Each receiver has one at a time. */
struct parcel {
    uint64_t serial;
    uint32_t receiver;
    uint32_t size;
    char id[SHA256_HEX_SIZE]; /* of a webhook's message */
};

struct delivery {
    uint64_t serial;
    uint32_t receiver;
    int32_t status;         /* of the reply. 0: there was none */
    uint64_t retry_after_s; /* 0 if the reply did not say */
    uint64_t rejected;      /* the records that an OTLP receiver says it left out */
    struct error failure;   /* why there was no reply */
};
