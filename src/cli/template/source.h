/* What a template is built from, as far as that is known before the server is asked. */
#pragma once

#include "cli/template/upload.h"

struct source {
    json_t *images;       /* names that may need a login */
    struct upload upload; /* its path is NULL if there is none */
    const char *field;    /* of the request, for the upload's name */
};

/* Both add their fields to the request for a build. `ret` must be zeroed, and freed even on failure. */
int source_from_image(const char *reference, json_t *request, struct source *ret, struct error *err);
/* `file` is NULL for the folder's own Dockerfile, or "-". "args" and "target" come from the request. */
int source_from_dockerfile(const char *folder, const char *file, json_t *request, struct source *ret,
                           struct error *err);
void source_free(struct source *source);
