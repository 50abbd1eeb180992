/* The server's own code reads one request from `client`, which also gets the reply. */
#pragma once

#include "pieces.h"

#include "http/server.h"

void serve_one(struct pieces *client, http_handler *handle, void *argument);
