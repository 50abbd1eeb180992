/* The key and certificates that api serves with. The local CA's own key stays with root. */
#pragma once

#include "base/buffer.h"
#include "warden/site.h"

int tls_files_load(const struct site *site, struct buffer *ret_pem, bool *ret_is_issuer, struct error *err);
