/* Reads HTTP/1.1 messages from a stream, with llhttp: a head, then its body piece by piece. */
#pragma once

#include "base/error.h"
#include "base/stream.h"
#include "http/head.h"

#include <llhttp.h>

#define HTTP_HEAD_SIZE_MAX (64 * KIB)
/* A relay looks each header up among all the others and in Connection, so these bound its time. */
#define HTTP_FIELDS_MAX 500
#define HTTP_CONNECTION_SIZE_MAX KIB

struct http_reader {
    struct stream *stream;
    llhttp_type_t type;
    llhttp_t parser;
    uint8_t *bytes;
    size_t capacity;
    bool wants_more_room;
    bool frugal; /* the rest of this message goes somewhere slow, so a large buffer would be wasted */
    struct cursor unparsed; /* within bytes */
    struct cursor body;     /* parsed but not yet handed out; within bytes */
    struct http_head *head; /* only while a head is being read */
    size_t value_start;
    bool body_done;
};

/* `type` is HTTP_REQUEST or HTTP_RESPONSE. The stream stays the caller's. */
void http_reader_init(struct http_reader *reader, struct stream *stream, llhttp_type_t type);
void http_reader_free(struct http_reader *reader);

/* Waits for the first byte of the next message. Returns 1, 0 if the stream ended instead, or -errno. */
int http_await_message(struct http_reader *reader);
/* -EBADMSG if it is malformed, -EMSGSIZE if it is too large. */
int http_read_head(struct http_reader *reader, struct http_head *ret, struct error *err);
/* The same for a reply, past any interim ones. One that answers HEAD has no body, whatever it says. */
int http_read_final_head(struct http_reader *reader, bool answers_head, struct http_head *ret,
                         struct error *err);
/* Returns 1 with a piece that is valid until the next call, 0 at the end of the body, or -errno. */
int http_read_body(struct http_reader *reader, struct cursor *ret, struct error *err);
/* Whether nothing of the body is left to read. */
bool http_body_is_read(const struct http_reader *reader);
/* Whether the body that is to come has neither a length nor chunks. */
bool http_body_ends_with_close(const struct http_reader *reader);
/*
 * For a caller that takes a body's bytes from the stream itself. The first gives how many it may take now,
 * and the second must be told how many it took.
 */
uint64_t http_body_may_bypass(const struct http_reader *reader);
void http_body_bypassed(struct http_reader *reader, uint64_t size);
