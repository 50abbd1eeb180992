/* A template's start command, and the warm images in which it is already running. */
#pragma once

#include "sandbox/snapshots.h"

bool template_has_start(const struct sandbox_template *from);
/* Runs it, and returns once the ready command has succeeded. Adds the end of its output to `ret_output`. */
int starter_run(struct sandbox *sandbox, struct buffer *ret_output, struct error *err);
/* After a start from files that it had before. A failure goes to the sandbox's log. */
void starter_run_again(struct sandbox *sandbox);

/*
 * Finds or makes the image of that template in that tier. Gives NULL where memory cannot be saved. If the
 * start command has to run, the end of its output is added to `ret_output`.
 */
int warm_image_get(struct sandbox_template *from, enum isolation isolation, struct snapshot **ret,
                   struct buffer *ret_output, struct error *err);
/* The same for a sandbox that is to start. NULL too if that could not have the image's memory. */
struct snapshot *warm_image_for(const struct sandbox *sandbox);
/* Forgets those of templates that have no tag any more. */
void warm_images_sweep(void);
