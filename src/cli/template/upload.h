/* Gives the server a file, or a folder as an archive, unless it has those very bytes already. */
#pragma once

#include "cli/client/endpoint.h"

#define UPLOAD_NAME_SIZE 65

struct upload {
    char *path;
    bool is_folder;
    json_t *rules; /* of a .dockerignore, or NULL */
};

/* Its name is the SHA-256 of its bytes, so they are read twice. */
int upload_send(const struct endpoint *server, const struct upload *upload, bool is_quiet,
                char ret_name[UPLOAD_NAME_SIZE], struct error *err);
void upload_free(struct upload *upload);
