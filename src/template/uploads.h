/* Archives that clients send for their builds. They wait in the team's store, under names that clients
 * choose. */
#pragma once

#include "http/source.h"

#define UPLOAD_PATH_SIZE 200

/* Gives where a workshop with the store has it. */
int upload_path(const char *name, char ret[UPLOAD_PATH_SIZE], struct error *err);
/* Returns 1 if it is there. */
int upload_is_present(const char *team, const char *name, struct error *err);
/* It is there only once all of it has come. */
int upload_receive(const char *team, const char *name, struct source *content, struct error *err);
