#include "sandbox/options.h"

#include "base/text.h"
#include "sandbox/shares.h"

#define PASSAGE_VERSION 1

static const char *const timeout_actions[] = {
    [ON_TIMEOUT_KILL] = "kill", [ON_TIMEOUT_FREEZE] = "freeze", [ON_TIMEOUT_STOP] = "stop"};

static json_t *passage_encode(const struct passage *passage)
{
    if (!*passage->ticket && !passage->resumes_for_ms && !passage->parked_at_ms && !passage->needs)
        return NULL;
    return json_pack("{si ss sb sO* sI sI sI sO*}", "version", PASSAGE_VERSION, "ticket", passage->ticket,
                     "departing", passage->is_departing, "parcel", passage->parcel, "resumes_for_ms",
                     (json_int_t)passage->resumes_for_ms, "parked_at_ms", (json_int_t)passage->parked_at_ms,
                     "parked_with_ms", (json_int_t)passage->parked_with_ms, "needs", passage->needs);
}

static struct passage passage_decode(const json_t *document)
{
    struct passage passage = {.is_departing = json_is_true(json_object_get(document, "departing")),
                              .parcel = json_incref(json_object_get(document, "parcel")),
                              .resumes_for_ms = json_get_integer(document, "resumes_for_ms"),
                              .parked_at_ms = json_get_integer(document, "parked_at_ms"),
                              .parked_with_ms = json_get_integer(document, "parked_with_ms"),
                              .needs = json_incref(json_object_get(document, "needs"))};

    text_copy(passage.ticket, sizeof passage.ticket, json_get_text(document, "ticket"));
    return passage;
}

void passage_clear(struct passage *passage)
{
    json_decref(passage->parcel);
    json_decref(passage->needs);
    *passage = (struct passage){0};
}

void options_encode(const struct sandbox_options *options, struct buffer *out)
{
    const struct limits *limits = &options->limits;
    _auto_json_ json_t *document =
        json_pack("{sI sI sI sI sO sO sO sO ss sb sI}", "millicpus", (json_int_t)limits->millicpus, "memory",
                  (json_int_t)limits->memory, "disk", (json_int_t)limits->disk, "pids",
                  (json_int_t)limits->pids, "metadata", options->metadata, "envs", options->envs, "network",
                  options->network, "allow_internet_access", options->allow_internet_access, "on_timeout",
                  timeout_actions[options->on_timeout], "auto_resume", options->auto_resume, "timeout_ms",
                  (json_int_t)options->timeout_ms);

    json_object_set_new(document, "traffic",
                        json_pack("[III]", (json_int_t)options->traffic.connections,
                                  (json_int_t)options->traffic.dns_rate, (json_int_t)options->traffic.sent));
    json_object_update_new(
        document, json_pack("{sO sO? sI s[II]}", "volumes", options->volumes, "origin", options->origin,
                            "checkpoints", (json_int_t)options->checkpoints, "retention",
                            (json_int_t)options->retention.seconds, (json_int_t)options->retention.since_ms));
    json_object_set_new(document, "key", json_string(options->key));
    json_object_update_new(document,
                           json_pack("{sO* sO* so*}", "decided", options->decided, "tripwire",
                                     options->tripwire, "passage", passage_encode(&options->passage)));
    json_object_update_new(document, json_pack("{sO*}", "pod", options->pod));
    if (options->shares)
        json_object_set(document, "shares", options->shares);
    if (options->saved_size)
        json_object_set_new(document, "saved_size", json_integer((json_int_t)options->saved_size));
    if (*options->fork_of)
        json_object_set_new(document, "fork_of", json_string(options->fork_of));
    json_write(out, document);
}

int options_decode(const char *text, struct sandbox_options *ret, struct error *err)
{
    _auto_json_ json_t *document = json_loads(text, 0, NULL);
    struct sandbox_options options = {0};
    json_int_t millicpus, memory, disk, pids, timeout_ms;
    json_int_t connections = INT64_MAX, dns_rate = INT64_MAX, sent = INT64_MAX; /* the server's */
    const char *on_timeout;
    int auto_resume;

    if (json_unpack(document, "{sI sI sI sI sO sO sO sO ss sb sI}", "millicpus", &millicpus, "memory",
                    &memory, "disk", &disk, "pids", &pids, "metadata", &options.metadata, "envs",
                    &options.envs, "network", &options.network, "allow_internet_access",
                    &options.allow_internet_access, "on_timeout", &on_timeout, "auto_resume", &auto_resume,
                    "timeout_ms", &timeout_ms) < 0) {
        options_free(&options);
        return error_set(err, -EBADMSG, "its stored options are damaged");
    }

    if (json_get_integer(json_object_get(document, "passage"), "version") > PASSAGE_VERSION) {
        options_free(&options);
        return error_set(err, -EBADMSG, "a newer hutch has stored its options: upgrade hutch");
    }

    options.passage = passage_decode(json_object_get(document, "passage"));
    json_unpack(json_object_get(document, "traffic"), "[III]", &connections, &dns_rate, &sent);
    options.traffic = (struct traffic_limits){(uint64_t)connections, (uint64_t)dns_rate, (uint64_t)sent};
    options.limits = (struct limits){(uint64_t)millicpus, (uint64_t)memory, (uint64_t)disk, (uint64_t)pids};
    for (size_t i = 0; i < ARRAY_SIZE(timeout_actions); i++)
        if (text_equal(on_timeout, timeout_actions[i]))
            options.on_timeout = (enum on_timeout)i;
    options.volumes = json_incref(json_object_get(document, "volumes")) ?: json_array();
    options.shares = shares_hold(json_object_get(document, "shares"));
    options.origin = json_incref(json_object_get(document, "origin"));
    options.checkpoints = (uint64_t)json_integer_value(json_object_get(document, "checkpoints"));
    options.retention.seconds = json_integer_value(json_array_get(json_object_get(document, "retention"), 0));
    options.retention.since_ms =
        json_integer_value(json_array_get(json_object_get(document, "retention"), 1));
    text_copy(options.key, sizeof options.key, json_get_text(document, "key"));
    options.decided = json_incref(json_object_get(document, "decided"));
    options.tripwire = json_incref(json_object_get(document, "tripwire"));
    options.pod = json_incref(json_object_get(document, "pod"));
    options.saved_size = (uint64_t)json_get_integer(document, "saved_size");
    text_copy(options.fork_of, sizeof options.fork_of, json_get_text(document, "fork_of"));
    options.auto_resume = auto_resume;
    options.timeout_ms = timeout_ms;
    *ret = options;
    return 0;
}

struct sandbox_options options_copy(const struct sandbox_options *options)
{
    struct sandbox_options copy = *options;

    /* Only these two are ever changed in place. */
    copy.network = json_deep_copy(options->network);
    copy.decided = json_deep_copy(options->decided);
    json_incref(copy.tripwire);
    json_incref(copy.pod);
    json_incref(copy.metadata);
    json_incref(copy.envs);
    json_incref(copy.allow_internet_access);
    json_incref(copy.volumes);
    shares_hold(copy.shares);
    json_incref(copy.origin);
    json_incref(copy.passage.parcel);
    json_incref(copy.passage.needs);
    return copy;
}

void options_free(struct sandbox_options *options)
{
    json_decref(options->metadata);
    json_decref(options->envs);
    json_decref(options->network);
    json_decref(options->allow_internet_access);
    json_decref(options->volumes);
    shares_drop(options->shares);
    json_decref(options->origin);
    json_decref(options->decided);
    json_decref(options->tripwire);
    passage_clear(&options->passage);
    json_decref(options->pod);
    *options = (struct sandbox_options){0};
}
