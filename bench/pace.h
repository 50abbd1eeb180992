/* The clock, the pauses between samples, and stopping early. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Milliseconds with their fraction. */
double now_ms(void);

/* From here on a signal only makes the calls below fail, so that what was started is still cleaned up. */
void catch_interrupts(void);
bool is_interrupted(void);
int check_interrupt(struct error *err);

int pause_for(double ms, struct error *err);
/* Pauses for `ms`, and then until nothing else is running on the machine, for up to four times as long. */
int settle(double ms, struct error *err);
