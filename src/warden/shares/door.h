/* The socket at which the machine's users offer folders, and the process that waits there. */
#pragma once

#include "warden/site.h"

/* Returns the listening socket. Its name is of this state folder and this boot, so no other machine has it.
 */
int door_open(const struct site *site, char ret_name[DOOR_NAME_SIZE], struct error *err);
void door_remove(const char *name);
__attribute__((noreturn)) void door_run(const struct site *site, int door_fd);
