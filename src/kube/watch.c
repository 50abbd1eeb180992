#include "kube/watch.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "http/url.h"

#include <inttypes.h>

#define PAGE_SIZE 500
#define WATCH_SECONDS 300
#define EVENT_SIZE_MAX (8 * MIB)
#define PAUSE_LEAST_MS 100
#define PAUSE_MOST_MS 4000

/* Between once and twice as much, so that a fleet does not come back all at once. */
static int64_t spread(int64_t amount)
{
    uint8_t share;

    random_bytes(&share, sizeof share);
    return amount + amount * share / 256;
}

static void begin_target(const struct kube_watch *watch, struct buffer *out)
{
    buffer_printf(out, "%s?labelSelector=", watch->path);
    url_encode(out, watch->labels ?: "");
}

static int list_all(struct kube_watch *watch, struct error *err)
{
    _auto_json_ json_t *names = json_object(), *next = json_string("");
    int64_t revision = 0;
    int size = PAGE_SIZE;

    while (revision == 0 || json_string_length(next) > 0) {
        _auto_buffer_ struct buffer target = {0};
        _auto_json_ json_t *page = NULL;
        json_t *object;
        size_t i;

        begin_target(watch, &target);
        buffer_printf(&target, "&limit=%d&continue=", size);
        url_encode(&target, json_string_value(next));

        int r = kube_call(watch->kube, "GET", buffer_text(&target), NULL, &page, err);
        if (r == -EMSGSIZE && size > 1) {
            size = (size + 3) / 4;
            continue;
        }
        if (r < 0)
            return r;
        json_array_foreach (json_object_get(page, "items"), i, object) {
            json_object_set_new(names, kube_name(object), json_true());
            watch->changed(watch, object, false);
        }
        if ((revision = kube_version(page)) == 0)
            return error_set(err, -EBADMSG, "a list has no resourceVersion that is a number");
        json_string_set(next, json_get_text(json_object_get(page, "metadata"), "continue"));
    }

    watch->listed(watch, names, revision);
    watch->revision = revision;
    watch->has_listed = true;
    watch->must_list = false;
    waiters_wake(&watch->progressed);
    return 0;
}

static int take_event(struct kube_watch *watch, struct buffer *line, struct error *err)
{
    _auto_json_ json_t *event = NULL;

    if (kube_parse(line, &event, err) < 0)
        return err->code = -ESTALE;

    const char *type = json_get_text(event, "type");
    json_t *object = json_object_get(event, "object");
    if (text_equal(type, "ERROR")) {
        /* Also for a revision from the future, after etcd was restored. */
        kube_failure((int)json_get_integer(object, "code"), object, err);
        return err->code = -ESTALE;
    }
    if (!text_equal(type, "BOOKMARK"))
        watch->changed(watch, object, text_equal(type, "DELETED"));
    watch->revision = kube_version(object);
    waiters_wake(&watch->progressed);
    return 0;
}

static int follow(struct kube_watch *watch, struct error *err)
{
    int64_t seconds = spread(WATCH_SECONDS);
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time((seconds + 30) * 1000);
    _auto_(kube_stream_close) struct kube_stream stream = {0};
    _auto_buffer_ struct buffer target = {0}, line = {0};
    struct cursor piece, end;
    int r;

    begin_target(watch, &target);
    buffer_printf(&target,
                  "&watch=1&allowWatchBookmarks=true&timeoutSeconds=%" PRId64 "&resourceVersion=%" PRId64,
                  seconds, watch->revision);
    if (kube_stream_open(&stream, watch->kube, "GET", buffer_text(&target), NULL, err) < 0)
        return err->code;
    if (watch->trouble.code < 0)
        log_info("watching %s again", watch->path);
    watch->trouble.code = 0;
    while ((r = http_read_body(&stream.http.reader, &piece, err)) > 0) {
        while (cursor_until(&piece, cursor_of_string("\n"), &end)) {
            buffer_add_cursor(&line, end);
            if (take_event(watch, &line, err) < 0)
                return err->code;
            buffer_free(&line);
        }
        buffer_add_cursor(&line, piece);
        if (line.size > EVENT_SIZE_MAX)
            return error_set(err, -ESTALE, "an event is larger than %llu bytes", EVENT_SIZE_MAX);
    }
    return r;
}

static void keep_watching(void *argument)
{
    struct kube_watch *watch = argument;

    for (int64_t pause_ms = PAUSE_LEAST_MS;; pause_ms = MIN_OF(2 * pause_ms, PAUSE_MOST_MS)) {
        int64_t began_ms = clock_monotonic_ms();
        struct error err;

        if (((watch->must_list ? list_all(watch, &err) : 0) ?: follow(watch, &err)) < 0) {
            if (err.code != watch->trouble.code)
                log_warn("cannot watch %s, and goes on with what it knows: %s", watch->path, err.message);
            watch->trouble = err;
            watch->must_list |= err.code == -ESTALE;
        }
        if (clock_monotonic_ms() - began_ms > 2 * PAUSE_MOST_MS)
            pause_ms = PAUSE_LEAST_MS;

        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(spread(pause_ms));
        if (waiters_wait(&watch->hurried) == 0)
            pause_ms = PAUSE_LEAST_MS;
    }
}

void kube_watch_start(struct kube_watch *watch)
{
    watch->must_list = true;
    waiters_init(&watch->progressed);
    waiters_init(&watch->hurried);
    fiber_spawn(keep_watching, watch);
}

int kube_watch_await(struct kube_watch *watch)
{
    waiters_wake(&watch->hurried);
    return waiters_wait(&watch->progressed);
}
