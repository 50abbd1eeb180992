#include "sandbox/pod/pods.h"

#include "base/text.h"

/* The metadata overrides the template's label. */
static const char *wish(const struct sandbox_template *from, const struct sandbox_options *options,
                        const char *key)
{
    return json_string_value(json_object_get(options->metadata, key))
               ?: json_get_text(json_object_get(from->details, "labels"), key);
}

static int choose_runtime_class(const char *wanted, json_t *pod, struct error *err)
{
    const char *setting = this_server->config.pod.runtime_classes,
               *allowed = *setting ? setting : NO_RUNTIME_CLASS;

    for (struct cursor rest = cursor_of_string(allowed), name; cursor_field(&rest, ',', &name);) {
        name = cursor_trim(name);
        if (name.size == 0 || (*wanted && !cursor_equals(name, wanted)))
            continue;
        if (!cursor_equals(name, NO_RUNTIME_CLASS))
            json_object_set_new(pod, "runtime_class", json_bytes(name));
        return 0;
    }
    return error_set(err, -EINVAL,
                     RUNTIME_CLASS_OPTION
                     " is \"%.100s\", but the server's pod.runtime_classes allows only: %.200s",
                     wanted, allowed);
}

static int choose_resources(const char *wanted, json_t *pod, struct error *err)
{
    _auto_json_ json_t *most = json_object(), *asked = json_object();
    const char *name;
    json_t *count;

    if (pod_resources_parse(this_server->config.pod.max_resources, "pod.max_resources", most, err) < 0 ||
        pod_resources_parse(wanted, RESOURCES_OPTION, asked, err) < 0)
        return err->code;
    json_object_foreach (asked, name, count)
        if (!json_object_get(most, name) || json_integer_value(count) > json_get_integer(most, name))
            return error_set(err, -EINVAL,
                             RESOURCES_OPTION
                             " asks for %lld of %.200s, but the server's pod.max_resources allows %lld",
                             json_integer_value(count), name, (long long)json_get_integer(most, name));
    json_object_set(pod, "resources", asked);
    return 0;
}

static const char *find_impossible(const struct sandbox_options *options)
{
    return json_array_size(options->volumes) > 0              ? "volumeMounts"
           : options->on_timeout != ON_TIMEOUT_KILL           ? "autoPause"
           : options->auto_resume                             ? "autoResume"
           : options->checkpoints > 0                         ? "hutch.checkpoints"
           : json_object_get(options->metadata, "hutch.pids") ? "hutch.pids"
                                                              : NULL;
}

int pod_read_wishes(const struct sandbox_template *from, enum isolation isolation,
                    struct sandbox_options *options, struct error *err)
{
    const char *runtime_class = wish(from, options, RUNTIME_CLASS_OPTION),
               *resources = wish(from, options, RESOURCES_OPTION), *impossible = find_impossible(options);

    if (isolation != ISOLATION_POD && (*runtime_class || *resources))
        return error_set(err, -EINVAL,
                         "the metadata or the template asks for %s, which the %s tier cannot give: set "
                         "hutch.isolation to pod",
                         *runtime_class ? RUNTIME_CLASS_OPTION : RESOURCES_OPTION, isolation_name(isolation));
    if (isolation != ISOLATION_POD)
        return 0;
    if (options->origin)
        return error_set(err, -EINVAL, "the pod tier cannot start from a snapshot: name a template");
    if (impossible)
        return error_set(err, -EINVAL, "the pod tier cannot have %s: leave it out, or choose another tier",
                         impossible);
    options->pod = json_object();
    return choose_runtime_class(runtime_class, options->pod, err)
               ?: choose_resources(resources, options->pod, err);
}

int check_not_pod(const struct sandbox *sandbox, const char *what, struct error *err)
{
    if (sandbox->isolation != ISOLATION_POD)
        return 0;
    return error_set(err, -ESTALE,
                     "sandbox \"%s\" is of the pod tier, which cannot %s: use another tier for that",
                     sandbox->id, what);
}
