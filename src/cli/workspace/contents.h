/* The bytes behind changes. They are kept in nameless files, so their size costs no memory. */
#pragma once

#include "cli/workspace/changes.h"

enum side {
    SIDE_BEFORE,
    SIDE_AFTER
};

/* Sets that side of each chosen change, its mode too, to what the server holds now. */
int contents_fetch(struct changes *changes, enum side side, struct error *err);
void spools_free(struct spool **spools);
