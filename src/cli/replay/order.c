#include "cli/replay/order.h"

#include "base/clock.h"
#include "base/text.h"

/* A call that took longer was waiting, as for an approval, and brought nothing about meanwhile. */
#define RACE_MS 1000

static int64_t time_of(const json_t *event)
{
    int64_t unix_ms = 0;

    rfc3339_parse(json_get_text(event, "time"), &unix_ms);
    return unix_ms;
}

static int64_t pid_of(const json_t *event)
{
    return json_get_integer(json_object_get(event, "data"), "pid");
}

static bool may_have_caused(const json_t *call, const json_t *end)
{
    const char *type = json_get_text(call, "type");
    bool is_signal = text_equal(type, "process.signal");
    int64_t took_ms = json_get_integer(json_object_get(call, "call"), "ms");
    int64_t ahead_ms = time_of(call) - time_of(end);

    if (!text_equal(json_get_text(end, "type"), "process.end") || !(is_signal || text_after(type, "file.")) ||
        ahead_ms > RACE_MS)
        return false;
    /* Both times are rounded, and a call that only followed an end at once must stay behind it. */
    return (is_signal && pid_of(call) == pid_of(end)) || ahead_ms + 1 < took_ms;
}

void order_causes_first(json_t *events)
{
    for (size_t i = 1; i < json_array_size(events); i++) {
        _auto_json_ json_t *call = json_incref(json_array_get(events, i));
        size_t place = i;

        for (; place > 0 && may_have_caused(call, json_array_get(events, place - 1)); place--)
            json_array_set(events, place, json_array_get(events, place - 1));
        json_array_set(events, place, call);
    }
}
