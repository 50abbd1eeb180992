/* TCP connections over the side link. Both ends run this, and the monitor's trusts nothing that it is sent.
 */
#pragma once

#include "wire/side.h"

bool tunnel_has_room(void);
/* Takes the socket, which may still be connecting. */
void tunnel_add(uint32_t id, int fd);
/* Takes DATA, FINISH, CREDIT and CANCEL. False if the frame breaks the protocol. */
bool tunnel_receive(const struct frame *frame);
void tunnel_step(void);
void tunnel_reset_all(void);

void close_with_reset(int fd);
