/* Decides which nodes a request is for. */
#pragma once

#include "http/exchange.h"

/* The argument is the struct config. */
void gateway_handle(struct http_exchange *http, void *config);
