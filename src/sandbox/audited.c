#include "sandbox/audited.h"

#include "audit/flood.h"
#include "base/text.h"
#include "sandbox/shares.h"

/* Of what it was built on: an image, or else the files of base. */
static const char *digest_of(const struct sandbox_template *from)
{
    if (*template_text(from, "digest"))
        return template_text(from, "digest");
    while (from->below)
        from = from->below;
    return text_equal(from->id, BASE_TEMPLATE)
               ? this_server->base_digest
               : json_string_value(json_object_get(from->details, "base_digest"));
}

static json_t *describe_template(const struct sandbox_template *from)
{
    return json_pack("{ss sO* ss*}", "version", from->id, "name", json_object_get(from->details, "name"),
                     "digest", digest_of(from));
}

json_t *audit_describe_origin(const struct sandbox_template *from, enum isolation isolation)
{
    return json_pack("{so ss}", "template", describe_template(from), "tier", isolation_name(isolation));
}

struct audit_event sandbox_event(const struct sandbox *sandbox, const char *type, const char *actor,
                                 json_t *data)
{
    if (text_after(type, "sandbox."))
        json_object_update_new(data, audit_describe_origin(sandbox->from, sandbox->isolation));
    return (struct audit_event){.team = sandbox->team,
                                .type = type,
                                .sandbox = sandbox->id,
                                .key = *sandbox->options.key ? sandbox->options.key : NULL,
                                .actor = actor,
                                .data = data};
}

void sandbox_audit(const struct sandbox *sandbox, const char *type, const char *subject)
{
    if (!sandbox_is_hidden(sandbox))
        audit_record(sandbox_event(sandbox, type, "server",
                                   json_pack("{so*}", "subject", subject ? json_text(subject) : NULL)));
}

void sandbox_audit_end(const struct sandbox *sandbox, const char *reason)
{
    if (sandbox_is_hidden(sandbox))
        return;
    floods_summarise(sandbox->id);
    audit_record(sandbox_event(sandbox, "sandbox.end", "server",
                               json_pack("{so sI}", "reason", json_text(reason), "duration_ms",
                                         (json_int_t)(clock_unix_ms() - sandbox->started_at_ms))));
}

void audit_describe_exit(const struct command_exit *exit, json_t *data)
{
    json_object_set_new(data, exit->signal ? "signal" : "exit_code",
                        json_integer(exit->signal ?: exit->code));
    if (exit->timed_out)
        json_object_set_new(data, "timed_out", json_true());
}

json_t *sandbox_audit_terms(const struct sandbox *sandbox)
{
    const struct sandbox_options *options = &sandbox->options;

    json_t *terms = json_pack("{sO sO* sO* sO sO sO*}", "metadata", options->metadata, "allow_out",
                              json_object_get(options->network, "allowOut"), "deny_out",
                              json_object_get(options->network, "denyOut"), "allow_internet_access",
                              options->allow_internet_access, "volumes", options->volumes, "snapshot",
                              json_is_string(options->origin) ? options->origin : NULL);

    json_object_update_new(terms, json_pack("{so s{sI sI sI sI}}", "variables", audit_names_of(options->envs),
                                            "limits", "millicpus", (json_int_t)options->limits.millicpus,
                                            "memory", (json_int_t)options->limits.memory, "disk",
                                            (json_int_t)options->limits.disk, "pids",
                                            (json_int_t)options->limits.pids));
    json_object_update_new(terms, json_pack("{so*}", "shares", shares_describe(options->shares)));
    json_object_set_new(terms, "network_options", audit_names_of(options->network));
    return terms;
}
