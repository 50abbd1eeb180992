#include "serving.h"

#include "base/fiber.h"

struct visit {
    struct pieces *client;
    http_handler *handle;
    void *argument;
};

static ssize_t read_nothing(struct stream *stream, void *to, size_t size)
{
    return 0;
}

/* The socket only tells that the client has no more to say. */
static void serve(void *argument)
{
    struct visit *visit = argument;
    struct socket socket = {.stream = {&(struct stream_operations){.read = read_nothing}}, .fd = -1};
    struct http_connection connection = {.socket = &socket, .stream = &visit->client->stream};

    http_reader_init(&connection.reader, connection.stream, HTTP_REQUEST);
    http_serve_request(&connection, visit->handle, visit->argument);
    http_reader_free(&connection.reader);
}

void serve_one(struct pieces *client, http_handler *handle, void *argument)
{
    fiber_run(serve, &(struct visit){client, handle, argument});
}
