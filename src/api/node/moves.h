/* What a gateway asks of a node to move a sandbox. sandbox/moves.h describes the steps. */
#pragma once

#include "api/request.h"

int handle_presence(struct request *request, struct error *err);
int handle_give_notice(struct request *request, struct error *err);
int handle_take_notice(struct request *request, struct error *err);
int handle_depart(struct request *request, struct error *err);
int handle_arrival(struct request *request, struct error *err);
int handle_settle(struct request *request, struct error *err);
int handle_discard(struct request *request, struct error *err);
int handle_park(struct request *request, struct error *err);
int handle_unpark(struct request *request, struct error *err);
int handle_delete_parcel(struct request *request, struct error *err);
