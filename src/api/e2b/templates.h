/* What the routes of templates and builds share. */
#pragma once

#include "api/request.h"
#include "template/build.h"

/* By a name or an id with no tag. See catalog.h for how long it is good. */
int find_template(const struct request *request, const char *text, struct catalog_entry **ret,
                  struct error *err);
/* Every team uses base, so only the operator may change it. */
int check_may_change(const struct request *request, const char *template_id, struct error *err);
/* The path's "{item}", which must be of its "{name}". */
int find_build(const struct request *request, struct build **ret, struct error *err);
/* The body's "tags", in lower case and each once. Adds them to the array. */
int read_tags(const json_t *body, json_t *out, struct error *err);
void add_tag(json_t *tags, const char *name);

/* For the SDKs, tags take the place of the default one. For the others they come on top. */
enum build_kind {
    BUILD_OF_SDK,
    BUILD_OF_RECIPE,
    BUILD_OF_OWN
};

/* Reads its name, tags and size from the body. */
int register_build(const struct request *request, enum build_kind kind, char ret_id[BUILD_ID_SIZE],
                   struct error *err);
/* Copies startCmd, readyCmd and force from the body. */
int read_common_order(const json_t *body, json_t *order, struct error *err);

/* What a template gets that was asked for with these, which may be NULL. */
struct limits limits_of_request(json_t *asked);
/* The first base has none, and the SDKs want a UUID. */
#define NO_BUILD_ID "00000000-0000-0000-0000-000000000000"
const char *public_build_id(const struct sandbox_template *version);
json_t *describe_build(const struct build *build);
/* The template's builds, newest first. Sets X-Next-Token if there are more. */
int page_of_builds(struct request *request, const char *template_id, json_t **ret, struct error *err);
/* Reads limit and nextToken, which is a time. */
int read_page(const struct request *request, int64_t *ret_limit, int64_t *ret_until_ms, struct error *err);
void set_next_token(struct request *request, int64_t until_ms);
