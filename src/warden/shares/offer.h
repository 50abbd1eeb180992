#pragma once

#include "warden/site.h"

/* Judges what one local client offers, and answers it. For a process of its own, which it leaves changed. */
void offer_serve(const struct site *site, int client_fd);
