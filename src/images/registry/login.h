/* Answers a registry's demand for authentication. */
#pragma once

#include "images/registry/web.h"

/*
 * Puts the value for an Authorization header into `out`. `scope` is what a token is to allow, and `refusal`
 * the registry's 401. `login` is NULL or one of: {username, password}, {identitytoken}, {type: "gcp",
 * serviceAccountJson} and {type: "aws", awsAccessKeyId, awsSecretAccessKey, awsRegion}. -EACCES means that
 * the login, or the lack of one, is the cause.
 */
int login_answer(struct web *web, const json_t *login, const char *scope, const struct web_reply *refusal,
                 struct buffer *out, struct error *err);
