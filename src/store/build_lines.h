/* The logs of builds. */
#pragma once

#include "base/json.h"
#include "base/log.h"

struct build_lines {
    const char *build_id;
    int64_t first_position;
    enum log_level level;
    const char *step;
    struct cursor messages; /* each followed by a NUL */
};

int store_add_build_lines(const struct build_lines *lines, struct error *err);

struct build_line_query {
    const char *build_id;
    enum log_level least_level;
    int64_t from_ms, until_ms; /* both inclusive */
    int64_t offset, limit;
    bool newest_first;
};

/* Adds {timestamp, level, step, message} to the array for each. */
int store_read_build_lines(const struct build_line_query *query, json_t *out, struct error *err);
