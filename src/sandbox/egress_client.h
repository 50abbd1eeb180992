/* api's end of the link to egress, which the supervisor renews whenever it starts egress. */
#pragma once

#include "wire/egress.h"

/*
 * Waits for the first link. `greet` sends the first messages on each. `on_new_link` is spawned for each later
 * one, whose egress knows no sandbox yet.
 */
int egress_connect(int door_fd, void (*greet)(void), void (*on_new_link)(void *), struct error *err);
/* Counts the links so far. */
unsigned egress_generation(void);

/* As egress_link_send(). While there is no egress, and so no traffic, messages are dropped. */
void egress_send(json_t *message, struct capture *capture);
/* Returns once all that was sent is in force, and that sandbox's decisions are stored. */
int egress_sync(const char *sandbox_id, struct error *err);
