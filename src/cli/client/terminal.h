/* The user's terminal, while a command in a sandbox has it. */
#pragma once

#include <sys/ioctl.h>

/* Both do nothing unless standard input is a terminal. */
void terminal_make_raw(void);
void terminal_restore(void);
/* After a program that was cut off, and so could not switch off what it had switched on. */
void terminal_leave_modes(void);

/* 80 by 24 if there is no terminal to ask. */
struct winsize terminal_size(void);
