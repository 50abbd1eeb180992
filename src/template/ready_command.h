/* The SDKs' ready commands use programs that E2B installs into every image, and hutch into none. */
#pragma once

/* Returns the command, to free(), as it works or fails at once in an image without them. */
char *ready_command_adapt(const char *command);
