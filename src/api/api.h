/* The api process: all that faces clients and guests. It is confined by the time it gets here. */
#pragma once

#include "base/cursor.h"
#include "wire/warden.h"

/* Serves until SIGTERM. */
int api_run(const struct api_handover *handover, struct cursor pem, struct error *err);
