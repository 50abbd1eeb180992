#include "sandbox/fence.h"

#include "base/cpu.h"
#include "sandbox/body.h"

bool sandbox_is_fenced(const struct sandbox *sandbox)
{
    return *sandbox->options.passage.ticket;
}

bool sandbox_is_arriving(const struct sandbox *sandbox)
{
    return sandbox_is_fenced(sandbox) && !sandbox->options.passage.is_departing;
}

/* A copy that was discarded keeps its fence, since the sandbox lives on elsewhere. */
int check_sandbox_is_here(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox_is_fenced(sandbox))
        return error_set(err, -ESANDBOXMOVING, "sandbox \"%s\" is moving to another node: try again",
                         sandbox->id);
    return sandbox->state == SANDBOX_GONE ? sandbox_not_found(sandbox, err) : 0;
}

bool sandbox_lies_on_node(const struct sandbox *sandbox)
{
    enum isolation tier = sandbox->isolation;

    return tier == ISOLATION_CONTAINER || tier == ISOLATION_GVISOR || isolation_is_machine(tier);
}

json_t *moves_describe_fenced(void)
{
    json_t *list = json_array();

    list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
        const struct passage *passage = &sandbox->options.passage;

        if (sandbox_is_fenced(sandbox) && passage->parcel && sandbox->state != SANDBOX_STARTING)
            json_array_append_new(list, json_pack("{ss ss sb}", "id", sandbox->id, "ticket", passage->ticket,
                                                  "departing", passage->is_departing));
    }
    return list;
}

const char *move_obstacle(const struct sandbox *sandbox)
{
    bool has_processes = sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_FROZEN;

    if (sandbox_is_hidden(sandbox))
        return "it belongs to a build";
    if (!sandbox_lies_on_node(sandbox))
        return "its tier keeps no files on the node";
    if (json_array_size(sandbox->options.volumes) > 0)
        return "it mounts a volume, and volumes stay on their node";
    if (json_array_size(sandbox->options.shares) > 0)
        return "a folder of its node is shared with it";
    if (has_processes && this_server->tiers[sandbox->isolation].memory_refusal.code < 0)
        return "its node cannot save memory, as \"hutch doctor\" explains";
    return NULL;
}

const char *cpu_description(void)
{
    static char description[CPU_DESCRIPTION_SIZE];

    return *description ? description : cpu_describe(this_server->config.absent_cpu_features, description);
}
