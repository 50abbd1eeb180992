#include "warden/tiers/common/details.h"

#include "base/text.h"
#include "warden/embedded.h"
#include "warden/tiers/common/agent_process.h"

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

json_t *details_encode(const struct details *details)
{
    return json_pack("{si sI sI s[II] ss ss sO*}", "pid", details->pid, "start_time",
                     (json_int_t)details->start_time, "first_uid", (json_int_t)details->first_uid, "pipes",
                     (json_int_t)details->pipes[CHANNEL_READ_END],
                     (json_int_t)details->pipes[CHANNEL_WRITE_END], "boot_id", details->boot_id, "agent",
                     details->agent, "own", details->own);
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

int details_record(const struct site *site, const struct launch *launch, struct details details,
                   struct error *err)
{
    _auto_(record_free) struct record record = {launch->id, launch->isolation, site->cgroups.home, NULL};
    int r = details.pid ? process_start_time(details.pid, &details.start_time) : 0;

    if (r < 0)
        return error_system(err, r, "look at the container's first process");
    record.details = details_encode(&details);
    return record_write(site, &record, err);
}

const char *fingerprint(struct cursor bytes, char ret[FINGERPRINT_SIZE])
{
    snprintf(ret, FINGERPRINT_SIZE, "%08" PRIx32 "%08" PRIx32, (uint32_t)crc32_z(0, bytes.data, bytes.size),
             (uint32_t)adler32_z(1, bytes.data, bytes.size));
    return ret;
}

const char *agent_name(void)
{
    static char name[FINGERPRINT_SIZE];

    return *name ? name : fingerprint(embedded_agent(), name);
}
