#pragma once

#include "guest/call.h"

extern const struct operation start_operation, attach_operation;                  /* listen.c */
extern const struct operation await_operation;                                    /* await.c */
extern const struct operation watch_execs_operation;                              /* execs.c */
extern const struct operation list_operation, signal_operation, resize_operation; /* control.c */
extern const struct operation input_operation, close_input_operation;             /* input.c */
extern const struct operation stat_operation, make_dir_operation, move_operation; /* names.c */
extern const struct operation list_dir_operation, remove_operation;               /* trees.c */
extern const struct operation read_operation, write_operation;                    /* content.c */
extern const struct operation watch_operation, watcher_add_operation, watcher_poll_operation,
    watcher_remove_operation;                                      /* watch.c */
extern const struct operation dial_operation;                      /* dial.c */
extern const struct operation confine_operation, settle_operation; /* aide.c */
extern const struct operation compare_operation;                   /* compare.c */
