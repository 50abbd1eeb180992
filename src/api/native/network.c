/* A sandbox's network decisions, and opening more of the network to it. */
#include "api/native/handlers.h"

#include "api/e2b/create_options.h"
#include "base/text.h"
#include "sandbox/egress_client.h"
#include "sandbox/lifecycle.h"
#include "sandbox/network.h"

static void add_decision(const struct decision_row *row, void *list)
{
    enum cause cause = CAUSE_UNSUPPORTED;

    cause_parse(row->cause, &cause);
    json_array_append_new(list,
                          json_pack("{sI ss ss ss ss sI ss sI so so}", "id", (json_int_t)row->id, "kind",
                                    row->kind, "verdict",
                                    cause == CAUSE_NONE          ? "allowed"
                                    : cause == CAUSE_UNREACHABLE ? "failed"
                                                                 : "denied",
                                    "cause", row->cause, "host", row->host, "port", (json_int_t)row->port,
                                    "reason", row->reason, "count", (json_int_t)row->count, "first_at",
                                    json_time(row->first_ms), "last_at", json_time(row->last_ms)));
}

static const char *text_of(const json_t *decision, const char *name)
{
    return json_string_value(json_object_get(decision, name));
}

static bool could_be_allowed(const json_t *decision)
{
    enum cause cause;

    return cause_parse(text_of(decision, "cause"), &cause) &&
           !text_equal(text_of(decision, "host"), OTHER_HOSTS) &&
           (cause <= CAUSE_UNAPPROVED || cause == CAUSE_UNREACHABLE || cause == CAUSE_SECRET);
}

/* Gives {HOST: {ENTRY: {port, written}}}. A host that was only looked up has no entries. */
static json_t *gather_tries(json_t *decisions)
{
    json_t *tries = json_object(), *decision;
    char entry[AUTHORITY_SIZE];
    size_t i;

    json_array_foreach (decisions, i, decision) {
        const char *host = text_of(decision, "host"), *reason = text_of(decision, "reason");
        json_t *port = json_object_get(decision, "port");

        if (!could_be_allowed(decision))
            continue;
        if (!json_object_get(tries, host))
            json_object_set_new(tries, host, json_object());
        if (json_integer_value(port) == 0)
            continue;

        json_t *of_host = json_object_get(tries, host);
        bool written = text_equal(text_of(decision, "cause"), cause_name(CAUSE_READ_ONLY)) ||
                       strstr(reason, BEYOND_PRESET);
        if (written || !json_object_get(of_host, entry_for(host, (uint16_t)json_integer_value(port), entry)))
            json_object_set_new(of_host, entry_for(host, (uint16_t)json_integer_value(port), entry),
                                json_pack("{sO sb}", "port", port, "written", written));
    }
    return tries;
}

static void suggest_for(const char *host, uint16_t port, bool written, const char *entry, json_t *set)
{
    struct address address = {.port = port};

    text_copy(address.host, sizeof address.host, host);

    const struct attempt attempt = attempt_on(&address, USE_READ);
    const struct preset *preset = written ? NULL : bounds_package_preset(network_bounds(), &attempt);
    json_object_set_new(set, preset ? preset->reference : entry, json_true());
}

static json_t *suggest(json_t *decisions)
{
    _auto_json_ json_t *tries = gather_tries(decisions), *set = json_object();
    json_t *entries = json_array(), *of_host, *try;
    const char *host, *entry;

    json_object_foreach (tries, host, of_host) {
        json_t *on_the_web = json_object_get(of_host, host);

        if (json_object_size(of_host) == 0)
            suggest_for(host, 0, false, host, set);
        if (on_the_web)
            suggest_for(host, (uint16_t)json_integer_value(json_object_get(on_the_web, "port")),
                        json_is_true(json_object_get(on_the_web, "written")), host, set);
        /* The bare name covers every port. */
        json_object_foreach (of_host, entry, try)
            if (!json_object_get(set, host))
                suggest_for(host, (uint16_t)json_integer_value(json_object_get(try, "port")),
                            json_is_true(json_object_get(try, "written")), entry, set);
    }
    json_object_foreach (set, entry, try)
        json_array_append_new(entries, json_string(entry));
    return entries;
}

/* The sandbox may be gone, so its team is checked by the query. */
int handle_network_log(struct request *request, struct error *err)
{
    const char *id = buffer_text(&request->path_name);
    _auto_json_ json_t *decisions = json_array();

    if (egress_sync(id, err) < 0 || store_each_decision(request->team, id, add_decision, decisions, err) < 0)
        return err->code;

    _auto_sandbox_ struct sandbox *sandbox = registry_find(id);
    if (sandbox && !text_equal(sandbox->team, request->team))
        sandbox_unref(&sandbox);
    if (!sandbox && json_array_size(decisions) == 0)
        return error_set(err, -ENOENT, "sandbox \"%.100s\" was not found", id);
    return replied(
        http_reply_json(request->http, 200,
                        json_pack("{sO so so?}", "decisions", decisions, "suggested", suggest(decisions),
                                  "sent_bytes", sandbox ? json_integer(sandbox->sent_bytes) : NULL)));
}

static bool holds(const json_t *list, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), wanted))
            return true;
    return false;
}

static int add_entries(struct sandbox_options *options, void *argument, struct error *err)
{
    const struct request *request = argument;
    bool was_public = network_is_public_by_default(options);
    json_t *entry;
    size_t i;

    if (!json_object_get(options->network, "allowOut"))
        json_object_set_new(options->network, "allowOut", json_array());

    json_t *allowed = json_object_get(options->network, "allowOut");
    json_array_foreach (json_object_get(request->body, "entries"), i, entry)
        if (!holds(allowed, entry))
            json_array_append(allowed, entry);
    if (network_check(request->team, options, err) < 0)
        return err->code;
    if (was_public && !network_is_public_by_default(options))
        return error_set(
            err, -EALREADY,
            "sandbox \"%s\" may reach the public internet, which a name in allowOut would close: allow an "
            "address, or use updateNetwork",
            request->sandbox->id);
    return 0;
}

int handle_allow(struct request *request, struct error *err)
{
    static const char *const known[] = {"entries", NULL};
    json_t *entries = NULL;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_array(request->body, "entries", &entries, err) < 0)
        return err->code;
    if (json_array_size(entries) == 0 || json_array_size(entries) > 1024)
        return error_set(err, -EINVAL, "entries must list from 1 to 1024 hosts to allow");
    json_write(&request->subject, entries);
    return sandbox_change_options(request->sandbox, add_entries, request, err)
               ?: replied(http_reply_json(
                      request->http, 200,
                      json_pack("{sO}", "allow_out",
                                json_object_get(request->sandbox->options.network, "allowOut"))));
}
