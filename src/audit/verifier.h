/* Checks a chain, line by line. It does no I/O and runs in the client, which need not trust the server. */
#pragma once

#include "audit/record.h"

#define HEADS_MAX 2

/* Start with zeros, and then give the heads that it must pass through. */
struct verifier {
    struct chain heads[HEADS_MAX];
    size_t head_count;

    struct chain origin; /* what the first event follows */
    struct chain last;
    bool is_origin_explained;
};

/* "SEQ:HASH" */
bool head_parse(const char *text, struct chain *ret);

/* Both give -EBADMSG with the finding. */
int verifier_take(struct verifier *verifier, struct cursor line, struct error *err);
int verifier_finish(const struct verifier *verifier, struct error *err);
