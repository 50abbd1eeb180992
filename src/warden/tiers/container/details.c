#include "warden/tiers/container/details.h"

#include "base/text.h"
#include "warden/embedded.h"
#include "warden/tiers/container/agent_process.h"

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

json_t *details_encode(const struct details *details)
{
    return json_pack(
        "{si sI sI s[II] ss ss}", "pid", details->pid, "start_time", (json_int_t)details->start_time,
        "first_uid", (json_int_t)details->first_uid, "pipes", (json_int_t)details->pipes[CHANNEL_READ_END],
        (json_int_t)details->pipes[CHANNEL_WRITE_END], "boot_id", details->boot_id, "agent", details->agent);
}

struct details details_decode(const json_t *encoded)
{
    struct details details = {
        .pid = (pid_t)json_integer_value(json_object_get(encoded, "pid")),
        .start_time = (uint64_t)json_integer_value(json_object_get(encoded, "start_time")),
        .first_uid = (uid_t)json_integer_value(json_object_get(encoded, "first_uid")),
    };

    for (size_t i = 0; i < CHANNEL_ENDS; i++)
        details.pipes[i] = (uint64_t)json_integer_value(json_array_get(json_object_get(encoded, "pipes"), i));
    text_copy(details.boot_id, sizeof details.boot_id,
              json_string_value(json_object_get(encoded, "boot_id")) ?: "");
    text_copy(details.agent, sizeof details.agent,
              json_string_value(json_object_get(encoded, "agent")) ?: "");
    return details;
}

int details_record(const struct site *site, const char *id, struct details details, struct error *err)
{
    _auto_(record_free) struct record record = {id, ISOLATION_CONTAINER, site->cgroups.home, NULL};
    int r = details.pid ? process_start_time(details.pid, &details.start_time) : 0;

    if (r < 0)
        return error_system(err, r, "look at the container's first process");
    record.details = details_encode(&details);
    return record_write(site, &record, err);
}

const char *agent_name(void)
{
    static char name[AGENT_NAME_SIZE];
    const struct cursor agent = embedded_agent();

    if (!*name)
        snprintf(name, sizeof name, "%08" PRIx32 "%08" PRIx32, (uint32_t)crc32_z(0, agent.data, agent.size),
                 (uint32_t)adler32_z(1, agent.data, agent.size));
    return name;
}
