#include "audit/flood.h"

#include "audit/tally.h"
#include "audit/trail.h"
#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"

#define WINDOW_MS 60000
#define EVENTS_PER_WINDOW 300

/* {SANDBOX or " TEAM": {team, sandbox, kept: {TYPE: count}, left_out: {TYPE: count}}} */
static json_t *sources;
static int64_t execs_per_window;

static void add_to(json_t *counts, const char *type, int64_t more)
{
    json_object_set_new(counts, type, json_integer(json_get_integer(counts, type) + more));
}

void audit_record_within_rate(struct audit_event event, int64_t weight)
{
    _auto_free_ char *name = event.sandbox ? xstrdup(event.sandbox) : xasprintf(" %s", event.team);

    tally_occurrences(&event, weight);
    if (!json_object_get(sources, name))
        json_object_set_new(
            sources, name,
            json_pack("{ss ss? s{} s{}}", "team", event.team, "sandbox", event.sandbox, "kept", "left_out"));

    json_t *source = json_object_get(sources, name), *kept = json_object_get(source, "kept");
    if (json_get_integer(kept, event.type) <
        (text_equal(event.type, "exec") ? execs_per_window : EVENTS_PER_WINDOW)) {
        add_to(kept, event.type, 1);
        audit_record(event);
    } else {
        add_to(json_object_get(source, "left_out"), event.type, weight);
        json_decref(event.data);
    }
}

static void summarise(json_t *source)
{
    json_t *left_out = json_object_get(source, "left_out");

    if (json_object_size(left_out) == 0)
        return;
    audit_record((struct audit_event){.team = json_get_text(source, "team"),
                                      .type = "audit.flood",
                                      .sandbox = json_string_value(json_object_get(source, "sandbox")),
                                      .actor = "server",
                                      .data = json_pack("{sO}", "left_out", left_out)});
    json_object_clear(left_out);
}

void floods_summarise(const char *sandbox)
{
    const char *name;
    json_t *source;

    if (sandbox)
        summarise(json_object_get(sources, sandbox));
    else
        json_object_foreach (sources, name, source)
            summarise(source);
}

static void close_windows(void *unused)
{
    while (fiber_sleep(WINDOW_MS) == 0) {
        floods_summarise(NULL);
        json_object_clear(sources);
    }
}

void floods_open(const struct audit_config *config)
{
    execs_per_window = (int64_t)config->exec_rate;
    sources = json_object();
    fiber_spawn(close_windows, NULL);
}
