/* What gateways ask of a node. */
#pragma once

#include "api/request.h"

/* Once the catalog is open. */
void node_open(void);

int handle_node_status(struct request *request, struct error *err);
int handle_node_sandboxes(struct request *request, struct error *err);
int handle_node_catch_up(struct request *request, struct error *err);
int handle_node_use(struct request *request, struct error *err);
int handle_nodes(struct request *request, struct error *err);

int handle_node_caller(struct request *request, struct error *err);
int handle_node_holds(struct request *request, struct error *err);
int handle_node_signed(struct request *request, struct error *err);
