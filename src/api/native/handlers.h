#pragma once

#include "api/request.h"

int handle_health(struct request *request, struct error *err);
int handle_server(struct request *request, struct error *err);
int handle_openapi(struct request *request, struct error *err);
int handle_network_log(struct request *request, struct error *err);
int handle_allow(struct request *request, struct error *err);
int handle_rollback(struct request *request, struct error *err);
int handle_undo(struct request *request, struct error *err);
int handle_diff(struct request *request, struct error *err);
