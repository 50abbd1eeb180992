/* Checks the body of a create. What cannot be had is refused by name, never ignored. */
#pragma once

#include "api/request.h"
#include "sandbox/snapshots.h"

struct create_order {
    struct sandbox_template *from;
    struct snapshot *origin; /* NULL: only the template */
    enum isolation isolation;
    struct sandbox_options options;
};

int create_order_parse(const struct request *request, int64_t default_timeout_s, struct create_order *ret,
                       struct error *err);
void create_order_free(struct create_order *order);

/* Reads a number of seconds that the server's sandbox.max_timeout allows. The default is cut to fit. */
int read_timeout(const struct config *config, const json_t *body, const char *field, int64_t default_s,
                 int64_t *ret_ms, struct error *err);
int read_retention(const json_t *body, struct retention *retention, struct error *err);
/* `known` ends with NULL. Other fields pass only if they ask for nothing: null, empty, or mostly false. */
int refuse_other_fields(json_t *object, const char *prefix, const char *const *known, struct error *err);
/* For an object of environment variables. */
int check_variable_names(json_t *envs, const char *field, struct error *err);
