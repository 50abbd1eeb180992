#pragma once

#include "base/error.h"

/* SIGTERM then cancels the calling fiber. */
int fiber_cancel_at_stop_signal(struct error *err);
/* What sigqueue() sent with it, or 0. */
int stop_signal_value(void);
