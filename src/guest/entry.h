/*
 * What the file operations share. As in E2B they act with root's powers: the user only says where relative
 * paths start and who owns what is made.
 */
#pragma once

#include "guest/call.h"
#include "guest/user.h"

struct file_target {
    struct file_request request;
    struct user user;
    struct buffer path;
};

int file_target_decode(struct cursor payload, struct file_target *ret, struct error *err);
void file_target_free(struct file_target *target);

/* Adds an encoded file_entry. */
int entry_describe(const char *path, struct buffer *out, struct error *err);
/* Sends it, and returns CALL_DONE. */
int entry_send(struct call *call, const char *path, struct error *err);
int entry_require_folder(const char *path, struct error *err);

int make_folder(const char *path, const struct user *owner, struct error *err);
int make_parents(const char *path, const struct user *owner, struct error *err);
