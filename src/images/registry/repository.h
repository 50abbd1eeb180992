/* An image's repository, at its registry or at the mirror (the OCI distribution protocol). */
#pragma once

#include "base/image_name.h"
#include "images/registry/web.h"

/* Must be zeroed before it is opened, and closed even if that fails. */
struct repository {
    struct image_name image;
    struct web web;
    const json_t *login;
    const char *actions; /* that a token is to allow. "pull" unless it is changed before the first request */
    bool takes_named_actions; /* if those are refused, the ones that the challenge names */
    const char *mirror;       /* NULL unless it is the mirror that is asked */
    struct address address;
    bool has_answered; /* which settles the scheme */
    struct buffer authorization;
    struct web_pass pass;
};

/* Makes no request yet. */
int repository_open(const json_t *order, struct repository *repository, struct error *err);
void repository_close(struct repository *repository);
/* After that failure: if the mirror may be to blame, turns to the registry itself and returns true. */
bool repository_fall_back(struct repository *repository, const struct error *failure);

/* Adds the URL of what lies at that path in it. The scheme is settled by the first request. */
void repository_add_url(const struct repository *repository, const char *path, struct buffer *out);
/* To that path, unless the request has a URL. It logs in if it is asked to, and any status but 2xx is an
 * error. */
int repository_ask(struct repository *repository, const char *path, const struct web_request *request,
                   struct web_reply *reply, struct error *err);

/* Neither checks the bytes. `reference` is a tag or a digest. Without a sink, the body is in the reply. */
int repository_get_manifest(struct repository *repository, const char *reference, struct web_reply *reply,
                            struct error *err);
int repository_get_blob(struct repository *repository, const char *digest, struct web_sink *sink,
                        struct web_reply *reply, struct error *err);

/* Says which image it was about, and returns the code. */
int repository_blame(const struct repository *repository, struct error *err);
