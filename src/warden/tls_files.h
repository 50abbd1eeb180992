/* The key and certificates that api serves with. The local CA's own key stays with root. */
#pragma once

#include "base/buffer.h"
#include "http/certificate.h"
#include "warden/site.h"

int tls_files_load(const struct site *site, struct buffer *ret_pem, bool *ret_is_issuer, struct error *err);
/* The CA in that file of the state folder, which is made if need be. */
int tls_files_load_root(const struct state_folder *state, const char *name, const char *role,
                        struct identity *ret, struct error *err);
/* Those that tls.certificate and tls.key name. */
int tls_files_load_given(const struct config *config, struct buffer *pem, struct error *err);
