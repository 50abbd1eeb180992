#pragma once

#include "base/address.h"
#include "http/certificate.h"
#include "http/tls.h"

#include <openssl/ssl.h>

struct tls_context {
    SSL_CTX *ssl;
    struct identity issuer; /* empty unless certificates are made per connection */
    EVP_PKEY *leaf_key;
    char host[HOST_SIZE];
    char domain[HOST_SIZE];
};
