/* An image's repository, at its registry or at the mirror (the OCI distribution protocol). */
#pragma once

#include "base/image_name.h"
#include "images/registry/web.h"

/* Must be zeroed before it is opened, and closed even if that fails. */
struct repository {
    struct image_name image;
    struct web web;
    const json_t *login;
    const char *mirror; /* NULL unless it is the mirror that is asked */
    struct address address;
    bool has_answered; /* which settles the scheme */
    struct buffer authorization;
};

/* Makes no request yet. */
int repository_open(const json_t *order, struct repository *repository, struct error *err);
void repository_close(struct repository *repository);
/* After that failure: if the mirror may be to blame, turns to the registry itself and returns true. */
bool repository_fall_back(struct repository *repository, const struct error *failure);

/* Neither checks the bytes. `reference` is a tag or a digest. Without a sink, the body is in the reply. */
int repository_get_manifest(struct repository *repository, const char *reference, struct web_reply *reply,
                            struct error *err);
int repository_get_blob(struct repository *repository, const char *digest, struct web_sink *sink,
                        struct web_reply *reply, struct error *err);

/* Says which image it was about, and returns the code. */
int repository_blame(const struct repository *repository, struct error *err);
