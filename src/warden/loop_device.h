#pragma once

#include "base/error.h"

#define LOOP_PATH_SIZE 32

/* Both return a descriptor of the device. */
/* -ENOENT if none backs onto the file. */
int loop_device_find(int file_fd, char ret_path[LOOP_PATH_SIZE], struct error *err);
/* The device goes away by itself with its last user. */
int loop_device_attach(int file_fd, char ret_path[LOOP_PATH_SIZE], struct error *err);
