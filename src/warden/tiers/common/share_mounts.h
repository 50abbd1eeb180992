#pragma once

#include "warden/tier.h"

/* For ATTACH_SHARE and ATTACH_SHARE_VIEW. Returns a mount that is attached nowhere. */
int share_mount(const struct site *site, const char *body, const struct attachment *attachment,
                int user_namespace_fd, uid_t first_uid, struct error *err);
