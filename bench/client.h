/* HTTP over one blocking, kept-alive socket: no event loop stands between the server and the clock. */
#pragma once

#include "base/address.h"
#include "http/reader.h"

struct client {
    struct stream stream;
    struct address address;
    const char *api_key;
    int fd;
    struct ssl_ctx_st *trust; /* if set, each connection is TLS, to `tls_host` */
    const char *tls_host;
    struct ssl_st *tls; /* NULL until client_start_tls() */
    struct http_reader reader;
    bool keep_alive; /* the last reply allows another request */
};

struct request {
    const char *method;
    const char *target;
    const char *fields;       /* lines that end in CRLF, or NULL */
    const char *content_type; /* or NULL */
    struct cursor body;
    uint64_t more; /* bytes that the caller will write after `body` */
};

#define _auto_client_ _auto_(client_close)

/* The key is borrowed. */
struct client client_for(const struct address *address, const char *api_key);
void client_close(struct client *client);
/* Does nothing if the connection can carry a request. Sending does this too: call it to keep it untimed. */
int client_connect(struct client *client, struct error *err);

int client_send(struct client *client, const struct request *request, struct error *err);
/* Reads the head, and leaves the body to http_read_body(). Another status fails with the reply's text. */
int client_expect(struct client *client, int status, struct error *err);
int client_read_body(struct client *client, struct buffer *out, struct error *err);
/* Reads the body without keeping it, and fails unless it has `size` bytes. */
int client_skip_body(struct client *client, uint64_t size, struct error *err);

/* A blocking TCP socket as a stream, for the serving side. Takes the descriptor. */
void client_adopt(struct client *client, int fd, llhttp_type_t reads);
