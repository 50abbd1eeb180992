/* A sandbox's files and memory as the parts of a parcel. The warden packs and seals them, and api passes them
 * on. */
#pragma once

#include "sandbox/fence.h"
#include "sandbox/parcel.h"

/* Leave for a transfer, of which only a few are under way at once. Zeroed means not held. */
struct berth {
    bool is_held;
};

#define _auto_berth_ _auto_(berth_release)

void berth_take(struct berth *berth);
void berth_release(struct berth *berth);

/* Both are for whoever has its turn. It is hibernated, or has no memory. Gives what the second needs. */
int cargo_send(const struct sandbox *sandbox, struct parcel *parcel, json_t **ret_sizes, struct error *err);
/* Makes its body, and the snapshot that its `hibernation` names, if any. */
int cargo_receive(const struct sandbox *sandbox, struct parcel *parcel, const json_t *sizes,
                  struct error *err);

/* What its saved memory needs of a node: a CPU, and the same programs beneath it. Gives a reference. */
int memory_needs_describe(const struct sandbox *sandbox, json_t **ret, struct error *err);
/* -ESTALE with the reason, if this node lacks any of that. */
int memory_needs_check(const json_t *needs, enum isolation isolation, struct error *err);

/* "sandbox ID". Gives a string to free(). */
char *parcel_subject_of(const char *sandbox_id);
