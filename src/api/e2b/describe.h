/* A sandbox in E2B's three shapes. */
#pragma once

#include "api/request.h"

/* What create and connect answer. */
json_t *describe_connection(const struct request *request, const struct sandbox *sandbox);
json_t *describe_listed(const struct sandbox *sandbox);
json_t *describe_detail(const struct request *request, const struct sandbox *sandbox);

/* E2B counts whole CPUs. */
static inline json_int_t cpu_count(const struct sandbox *sandbox)
{
    return (json_int_t)((sandbox->options.limits.millicpus + 999) / 1000);
}
/* Its snapshot's name, if it was made from one. */
const char *template_id_of(const struct sandbox *sandbox);
const char *template_alias_of(const struct sandbox *sandbox);
