/* Ctrl-C as a cancellation, for work that must clean up after itself. */
#pragma once

#include "base/error.h"

/*
 * Runs `work`, whose waits fail once a signal asks the program to end: signals_last_ending() then says which.
 * signals_catch() must have been called. The caller can wait again afterwards.
 */
int interruptible(int (*work)(void *argument, struct error *err), void *argument, struct error *err);
