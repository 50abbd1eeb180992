/* The fresh sandbox: the same template version, tier, limits and network lists. */
#include "cli/replay/replay.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

json_t *replay_variables(struct replay *replay, const json_t *event)
{
    json_t *given = json_object(), *name;
    size_t i;

    json_array_foreach (json_object_get(data_of(event), "variables"), i, name) {
        const char *text = json_string_value(name) ?: "";

        if (json_object_set(given, text, json_object_get(replay->variables, text)) < 0)
            replay_omit(replay, event, "the value of the variable %s is not recorded: give it with --env",
                        text);
    }
    return given;
}

/* Labels are left out, or whoever looks for the original by them would find this one too. */
static json_t *describe_metadata(struct replay *replay, const json_t *create)
{
    const json_t *terms = data_of(create), *limits = json_object_get(terms, "limits");
    const char *tier = json_get_text(terms, "tier"), *name;
    json_t *metadata = json_pack("{so}", "replay_of", json_text(replay->original)), *value;
    size_t i;

    json_object_foreach (json_object_get(terms, "metadata"), name, value) {
        if (text_equal(name, "hutch.secrets") && !replay->uses_secrets)
            replay_omit(replay, create, "the secrets %s are not used: add --secrets",
                        json_string_value(value) ?: "");
        else if (text_after(name, "hutch."))
            json_object_set(metadata, name, value);
    }
    json_array_foreach (json_object_get(terms, "shares"), i, value)
        replay_omit(replay, create, "the host folder at %s is not mounted", json_get_text(value, "path"));
    /* Also in the place of those that a snapshot would bring. */
    if (json_object_get(terms, "shares") || *json_get_text(terms, "snapshot"))
        json_object_set_new(metadata, "hutch.shares", json_string(""));
    json_object_set_new(metadata, "hutch.isolation",
                        json_text(text_after(tier, "microvm") ? "microvm" : tier));
    if (!limits) {
        replay_omit(replay, create, "its limits are not recorded, beyond those in its metadata");
        return metadata;
    }

    int64_t millicpus = json_get_integer(limits, "millicpus");
    json_object_update_new(
        metadata,
        json_pack("{so so so so}", "hutch.cpus",
                  json_sprintf("%" PRId64 ".%03" PRId64, millicpus / 1000, millicpus % 1000),
                  "hutch.memory_mb",
                  json_sprintf("%" PRId64, json_get_integer(limits, "memory") / (int64_t)MIB),
                  "hutch.disk_mb", json_sprintf("%" PRId64, json_get_integer(limits, "disk") / (int64_t)MIB),
                  "hutch.pids", json_sprintf("%" PRId64, json_get_integer(limits, "pids"))));
    return metadata;
}

static json_t *describe_network(struct replay *replay, const json_t *event)
{
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(data_of(event), "network_options"), i, name) {
        const char *text = json_string_value(name) ?: "";

        if (!text_equal(text, "allowOut") && !text_equal(text, "denyOut"))
            replay_omit(replay, event, "the network option %s is not recorded", text);
    }
    return json_pack("{sO* sO*}", "allowOut", json_object_get(data_of(event), "allow_out"), "denyOut",
                     json_object_get(data_of(event), "deny_out"));
}

int replay_update_network(struct replay *replay, const json_t *event, struct error *err)
{
    json_t *body = describe_network(replay, event);

    json_object_set(body, "allow_internet_access", json_object_get(data_of(event), "allow_internet_access"));
    return remote_sandbox_control(&replay->sandbox, "PUT", "/network", body, NULL, err);
}

/* A name leads to whatever it stands for today. */
static int check_template(struct replay *replay, const json_t *wanted, const char *name, struct error *err)
{
    json_t *event;
    size_t i;

    remote_trail_filter(&replay->own_trail, "sandbox", replay->sandbox.id);
    remote_trail_filter(&replay->own_trail, "type", "sandbox.create,process.end,cell.end");
    if (remote_trail_read_all(&replay->own_trail, replay->own_events, err) < 0)
        return err->code;
    json_array_foreach (replay->own_events, i, event)
        if (text_equal(json_get_text(json_object_get(data_of(event), "template"), "version"),
                       json_get_text(wanted, "version")))
            return 0;
    return error_set(err, -ENOENT, "%.200s is now of another template version than it was", name);
}

int replay_create(struct replay *replay, const json_t *create, struct error *err)
{
    const json_t *terms = data_of(create), *template = json_object_get(terms, "template");
    const char *name = json_get_text(template, "name"), *version = json_get_text(template, "version"),
               *snapshot = json_get_text(terms, "snapshot");
    json_t *volume;
    size_t i;

    if (json_object_get(terms, "fork_of"))
        return error_set(err, -EINVAL, "it is a fork of %.30s, and the state that it began with is not kept",
                         json_get_text(terms, "fork_of"));
    json_array_foreach (json_object_get(terms, "volumes"), i, volume)
        replay_omit(replay, create, "the volume %s is not mounted", json_get_text(volume, "name"));

    _auto_free_ char *source = *snapshot                   ? xstrdup(snapshot)
                               : text_equal(name, version) ? xstrdup(name)
                                                           : xasprintf("%s:%s", name, version);
    json_t *settings =
        json_pack("{so si so so so sO* s[]}", "templateID", json_text(source), "timeout",
                  REPLAY_LEASE_SECONDS, "metadata", describe_metadata(replay, create), "envVars",
                  replay_variables(replay, create), "network", describe_network(replay, create),
                  "allow_internet_access", json_object_get(terms, "allow_internet_access"), "volumeMounts");
    int r = remote_sandbox_create(&replay->command.server, settings, &replay->sandbox, err);
    if (r == -ENOENT)
        error_prepend(err, "its %s %.200s may be gone", *snapshot ? "snapshot" : "template", source);
    return r < 0 ? r : check_template(replay, template, source, err);
}
