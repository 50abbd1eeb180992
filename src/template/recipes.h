/* The templates that the server can build by itself, from the Dockerfiles in templates/. */
#pragma once

#include "template/build.h"

/* A recipe's files are an upload that only the server may write. */
#define RECIPE_UPLOAD_PREFIX "recipe-"

bool recipe_exists(const char *name);
/* Their names, with commas between them. */
void recipes_list(struct buffer *out);
/* Makes it an order with a Dockerfile, and uploads its context. */
int recipe_fill_order(const char *team, const char *name, json_t *order, struct error *err);

/* NULL if there is none. */
const struct build *recipe_build_under_way(const char *team, const char *name);
/*
 * If that names a recipe that has not been built, builds it, or joins the build under way. -EINPROGRESS, with
 * how far it has come, if the caller's deadline comes first.
 */
int recipe_await(const char *team, const char *name, struct error *err);
/* Where the warden has left base empty, keeps building it until that succeeds. */
void recipes_open(void);
