/* api's end of the courier's link. api can open no connection itself. */
#pragma once

#include "wire/courier.h"

/* Takes the descriptor, for each egress that starts. */
void post_take_link(int fd);
/* Waits for the receiver's reply, which egress does within that receiver's timeout. */
int post_parcel(struct parcel parcel, struct cursor body, struct delivery *ret, struct error *err);
