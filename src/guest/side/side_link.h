/* Either end of the side link. */
#pragma once

#include "wire/side.h"

void side_open(int fd);
/* For a link that another has used: ignores all until the order with that number is done. */
void side_take_over(uint32_t serial);
void side_send(uint8_t type, uint8_t kind, uint32_t call, struct cursor payload);
bool side_is_congested(void);

/* What is sent from now on waits, so that a snapshot finds the link empty. */
void side_fall_quiet(void);
void side_speak_again(bool forget_what_waits);

/* `take` says whether a frame makes sense. -EPIPE at the end, or -EBADMSG. */
int side_receive(bool (*take)(const struct frame *frame));
/* -ENOBUFS if the other end asks for ever more, and reads nothing. */
int side_flush(void);
