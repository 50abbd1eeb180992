/* The sources of a COPY or an ADD, as a stream whose paths start at the destination. */
#pragma once

#include "tree/budget.h"
#include "tree/entry.h"

struct sources {
    const char *root;
    struct cursor patterns; /* strings */
    bool keeps_links;       /* a source that is a symlink is not followed */
    bool gives_all_to_root;
    bool omits_times;
    struct budget budget;
    /* For ADD. An archive stands for what it holds, as a folder does. */
    bool (*is_archive)(int fd);
    int (*read_archive)(int fd, struct entry_sink *sink, struct error *err);
};

int sources_pack(struct sources *sources, int output_fd, struct error *err);
