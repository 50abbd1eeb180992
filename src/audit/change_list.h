/* The paths that differ from a template. Beyond a limit they are counted by folder, so none can hide all
 * others. */
#pragma once

#include "base/json.h"
#include "wire/guest.h"

struct change_list {
    json_t *data; /* borrowed: an event's */
    size_t paths_left, size_left;
};

/* Gives the data its fields, with no change in them. */
struct change_list change_list_begin(json_t *data, size_t most_paths);
void change_list_add(struct change_list *list, const struct difference *difference);
