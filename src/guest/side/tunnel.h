/* TCP connections over the side link. Both ends run this, and the monitor's trusts nothing that it is sent.
 */
#pragma once

#include "wire/side.h"

#include <netinet/in.h>

bool tunnel_has_room(void);
/* Takes the socket, which may still be connecting. `wanted` is where the connection goes. */
void tunnel_add(uint32_t id, int fd, struct sockaddr_in wanted);
void tunnel_each(void (*visit)(int fd, struct sockaddr_in wanted));
/* Takes DATA, FINISH, CREDIT and CANCEL. False if the frame breaks the protocol. */
bool tunnel_receive(const struct frame *frame);
void tunnel_step(void);
void tunnel_reset_all(void);

void close_with_reset(int fd);
