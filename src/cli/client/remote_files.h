/* Files in a sandbox. Paths and names are bytes here, whatever JSON made of them on the way. */
#pragma once

#include "cli/client/remote_sandbox.h"

#include <sys/types.h>

/* What the guest says of a file. None of it is checked. */
struct remote_entry {
    struct buffer name;
    struct buffer path;
    struct buffer link_text;
    bool is_symlink;
    bool is_folder; /* these two: or a symlink to one */
    bool is_file;
    mode_t permissions; /* never more than 0777 */
};

struct remote_listing {
    struct buffer text;
    struct cursor unread; /* within text */
};

#define _auto_entry_ _auto_(remote_entry_free)

void remote_entry_free(struct remote_entry *entry);
void remote_listing_free(struct remote_listing *listing);

/* Gives a string to free(). Other paths than absolute ones start in the user's home. */
int remote_files_make_absolute(const struct remote_sandbox *sandbox, const char *path, char **ret,
                               struct error *err);
int remote_files_stat(const struct remote_sandbox *sandbox, const char *path, struct remote_entry *ret,
                      struct error *err);
/* -EEXIST if it is there already. */
int remote_files_make_folder(const struct remote_sandbox *sandbox, const char *path, struct error *err);

int remote_files_list(const struct remote_sandbox *sandbox, const char *path, size_t size_max,
                      struct remote_listing *listing, struct error *err);
/* Returns 1 with an entry, 0 at the end, or -errno. */
int remote_listing_next(struct remote_listing *listing, struct remote_entry *ret, struct error *err);

/* Go on with http_read_body(). */
int remote_files_begin_read(const struct remote_sandbox *sandbox, const char *path, struct http_client **ret,
                            struct error *err);
/* Go on with client_write(), then remote_files_end_write(). */
int remote_files_begin_write(const struct remote_sandbox *sandbox, const char *path, struct http_client **ret,
                             struct error *err);
int remote_files_end_write(struct http_client *call, struct error *err);
