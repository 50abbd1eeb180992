/*
 * hutch-images: all work on registries, archives and templates' trees. It runs in a workshop, which is a
 * container that holds only what the command needs.
 *
 * `hutch-images COMMAND` takes its order as a JSON object in HUTCH_ORDER, since that may hold a password.
 * Standard input and output carry data. Standard error carries one JSON object a line: any number of "log"
 * and "progress", and then one "result", or one "error" with its "code".
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct images_command {
    const char *name;
    /* `result` is an empty object to fill. */
    int (*run)(const json_t *order, json_t *result, struct error *err);
};

/* Each ends with a zeroed entry. */
extern const struct images_command registry_commands[], parcel_commands[], tree_commands[], site_commands[];

/* A line for the build's log. Any thread may call these two. */
_printf_(1, 2) void tell(const char *format, ...);
/* The same `item` again replaces its earlier figures. */
void tell_progress(const char *item, uint64_t done, uint64_t total);

/* Fields that api always sends. "" and 0 if they are missing. */
const char *order_text(const json_t *order, const char *name);
uint64_t order_number(const json_t *order, const char *name);
