#pragma once

#include "base/error.h"

#define LOOP_PATH_SIZE 32

/*
 * Returns a descriptor of the loop device that already backs onto the file, or else of a new one. The device
 * goes away by itself with its last user.
 */
int loop_device_open(int file_fd, char ret_path[LOOP_PATH_SIZE], struct error *err);
