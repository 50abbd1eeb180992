/*
 * The file work of a template's build, since an image may have no tar, shell or libc. The server starts
 * `/proc/self/exe CHORE ARGUMENT...` as an ordinary command. Files come and go as in tree/stream.h.
 */
#pragma once

#include "tree/place.h"

/* Returns the exit status. */
int chore_run(int argc, char **argv);

/* Each gets as many arguments as the table in chores.c allows, and then NULL. */
int chore_pack_changes(char **arguments, struct error *err);
int chore_place_layer(char **arguments, struct error *err);
int chore_pack_copy(char **arguments, struct error *err);
int chore_place_copy(char **arguments, struct error *err);
int chore_place_text(char **arguments, struct error *err);
int chore_make_folder(char **arguments, struct error *err);
int chore_add_user(char **arguments, struct error *err);
int chore_welcome(char **arguments, struct error *err);
int chore_print_ids(char **arguments, struct error *err);
/* Reads paths, each followed by a NUL. Writes for each "MODE SIZE", in octal and decimal, a newline, and the
 * bytes. */
int chore_send_files(char **arguments, struct error *err);

/* Copies what one folder of the sandbox holds into another, for that owner. */
int copy_folder(const char *from, const char *to, const char *owner, struct error *err);
