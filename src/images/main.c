#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "images/images.h"

#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

/* Takes the reference. */
static void send_message(json_t *object)
{
    static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
    _auto_json_ json_t *message = object;
    _auto_buffer_ struct buffer line = {0};

    json_write(&line, message);
    buffer_add_text(&line, "\n");
    pthread_mutex_lock(&writing);
    fd_write_all(STDERR_FILENO, line.data, line.size);
    pthread_mutex_unlock(&writing);
}

void tell(const char *format, ...)
{
    char text[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    send_message(json_pack("{so}", "log", json_text(text)));
}

void tell_progress(const char *item, uint64_t done, uint64_t total)
{
    send_message(json_pack("{s{so sI sI}}", "progress", "item", json_text(item), "done", (json_int_t)done,
                           "total", (json_int_t)total));
}

const char *order_text(const json_t *order, const char *name)
{
    return json_string_value(json_object_get(order, name)) ?: "";
}

uint64_t order_number(const json_t *order, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(order, name));
}

static int run(const char *name, json_t *result, struct error *err)
{
    const struct images_command *tables[] = {registry_commands, parcel_commands, tree_commands,
                                             site_commands};
    _auto_json_ json_t *order = NULL;

    if (json_parse(cursor_of_string(getenv("HUTCH_ORDER") ?: "{}"), &order, err) < 0)
        return err->code;
    unsetenv("HUTCH_ORDER");
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct images_command *command = tables[i]; command->name; command++)
            if (text_equal(command->name, name))
                return command->run(order, result, err);
    return error_set(err, -EINVAL, "hutch-images has no command \"%s\"", name);
}

int main(int argc, char **argv)
{
    _auto_json_ json_t *result = json_object();
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    /* libarchive converts names to the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    if (run(argc > 1 ? argv[1] : "", result, &err) < 0) {
        send_message(json_pack("{so si}", "error", json_text(err.message), "code", err.code));
        return EXIT_FAILURE;
    }
    send_message(json_pack("{sO}", "result", result));
    return EXIT_SUCCESS;
}
