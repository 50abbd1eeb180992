/* TLS on a client's socket. It is OpenSSL alone, so that hutch's TLS code is no part of the yardstick. */
#pragma once

#include "client.h"

#include <openssl/ssl.h>

#define _auto_ssl_context_ _auto_(ssl_context_free)

static inline void ssl_context_free(SSL_CTX **context)
{
    SSL_CTX_free(*context);
}

/* Shakes hands with `host`, which it verifies, or as the serving side if that is NULL. */
int client_start_tls(struct client *client, SSL_CTX *context, const char *host, struct error *err);
