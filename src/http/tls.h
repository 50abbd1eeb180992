/* TLS over any stream, with OpenSSL. */
#pragma once

#include "base/error.h"
#include "base/stream.h"

struct tls_context;

/* `pem` holds a private key and a chain, leaf first. */
int tls_context_for_certificate(struct cursor pem, struct tls_context **ret, struct error *err);
/*
 * `pem` holds the key and certificate of an issuer, which signs a certificate for each connection: for
 * `host`, or for the name that the client asks for if that lies under `domain`. Clients refuse "*.localhost",
 * so one wildcard would not do.
 */
int tls_context_for_issuer(struct cursor pem, const char *host, const char *domain, struct tls_context **ret,
                           struct error *err);
/* `pem` holds the key and certificate of a CA, which signs for whatever host tls_accept_as() is given. */
int tls_context_for_authority(struct cursor pem, struct tls_context **ret, struct error *err);
/* A client that trusts these roots alone. `setting` is static, and says where another root would go. */
int tls_context_for_roots(struct cursor pem, const char *setting, struct tls_context **ret,
                          struct error *err);
/* A verifying client trusts the system's roots, and SSL_CERT_FILE. */
int tls_context_for_client(bool verify, struct tls_context **ret, struct error *err);
/*
 * For ends that prove themselves to each other, with certificates from `roots`. A server also lets in a
 * client that shows none: see tls_peer_is_verified().
 */
int tls_context_for_peer(struct cursor pem, struct cursor roots, bool is_server, const char *peers_name,
                         struct tls_context **ret, struct error *err);
void tls_context_free(struct tls_context **context);

/* These replace *stream with a TLS stream that owns it, also when the handshake fails. */
int tls_accept(struct tls_context *context, struct stream **stream, struct error *err);
int tls_accept_as(struct tls_context *context, const char *host, struct stream **stream, struct error *err);
int tls_connect(struct tls_context *context, const char *host, struct stream **stream, struct error *err);
/* For a stream that those made. */
bool tls_peer_is_verified(struct stream *stream);
/* For any stream that was read to its end: whether it is TLS, and the peer never said that it had finished.
 */
bool tls_lacks_closing_alert(struct stream *stream);
