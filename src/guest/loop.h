/*
 * The agent works in turns. In each, every part does what it can without blocking and says what it waits for.
 * Nothing is registered between turns, so nothing can dangle.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* Waits for these events in the coming wait, and tells whether the last one saw any, or an error. */
bool loop_ready(int fd, short events);
/* Something is left to do, so the coming wait must not block. */
void loop_again(void);
/* Milliseconds for timeouts. They stand still while the sandbox is paused. */
int64_t loop_now_ms(void);
void loop_wake_at(int64_t loop_ms);
void loop_wait(void);
