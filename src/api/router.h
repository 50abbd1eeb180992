#pragma once

#include "http/exchange.h"

/* Serves one request. `handover` is the struct api_handover. */
void router_handle(struct http_exchange *http, void *handover);
