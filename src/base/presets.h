/* Named lists of hosts, kept as lines of "name=entries" so that they travel with the settings. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#define PRESETS_SIZE (32 * KIB)
/* Presets that are learned from the host at each start. */
#define LEARNED_PREFIX "host-"

void presets_init(char presets[PRESETS_SIZE]);
/* Adds or replaces one. */
int presets_set(char presets[PRESETS_SIZE], const char *name, const char *entries, struct error *err);

bool preset_name_is_valid(const char *name);
/* Gives its entries as a string to free(). */
int preset_find(const char *presets, const char *name, char **ret, struct error *err);
/* Steps through cursor_of_string(presets). */
bool preset_next(struct cursor *presets, struct cursor *ret_name, struct cursor *ret_entries);
