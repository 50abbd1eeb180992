/* TLS between two ends that know each other's Ed25519 keys. There is no CA, name or expiry. */
#pragma once

#include "http/tls.h"

/* A key is 64 hex digits. Any random ones make a private key. */
#define PINNED_KEY_SIZE 65

int pinned_public_key(const char *private_key, char ret[PINNED_KEY_SIZE], struct error *err);
/* It serves for tls_accept(), and for tls_connect() to any host. */
int tls_context_for_pinned(const char *private_key, const char *peers_public_key, struct tls_context **ret,
                           struct error *err);
