#pragma once

#include "api/request.h"

/* pages.c */
int handle_console(struct request *request, struct error *err);
int handle_console_file(struct request *request, struct error *err);

/* sign_in.c */
int handle_console_link(struct request *request, struct error *err);
int handle_sign_in(struct request *request, struct error *err);
int handle_sign_out(struct request *request, struct error *err);
