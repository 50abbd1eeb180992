/*
 * What saved processes may rely on of a processor, as one line of words: its architecture, its vendor, the
 * size of its saved registers, and its features as /proc/cpuinfo names them.
 *
 *   x86_64 GenuineIntel xsave=832 pni ssse3 avx ...
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>

#define CPU_DESCRIPTION_SIZE 1024
#define CPU_FEATURE_LIST_SIZE 512

/* Of this one, without the features in `absent`, which commas or spaces part. Returns `ret`. */
const char *cpu_describe(const char *absent, char ret[CPU_DESCRIPTION_SIZE]);
/* -EINVAL unless every name in such a list is a feature that descriptions can have. */
int cpu_read_feature_list(const char *list, char ret[CPU_FEATURE_LIST_SIZE], struct error *err);
/* Whether memory from the first can run on the second. -ESTALE with the difference, if not. */
int cpu_check_fit(const char *from, const char *to, struct error *err);
/* The same for programs on a disk. */
int cpu_check_architecture(const char *from, const char *to, struct error *err);

static inline bool cpu_can_take(const char *from, const char *to)
{
    return cpu_check_fit(from, to, &(struct error){0}) == 0;
}
