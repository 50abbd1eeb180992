/* Rules, applied to what a client asks of a sandbox. Each returns 0 once that may go ahead. */
#pragma once

#include "api/request.h"
#include "wire/guest.h"

int gate_command(struct request *request, const struct command *command, struct error *err);
int gate_cell(struct request *request, const char *code, struct error *err);
/* Lets all pass that changes no file. */
int gate_file_call(struct request *request, enum guest_operation operation, const struct file_request *file,
                   struct error *err);
