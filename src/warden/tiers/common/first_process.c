#include "warden/tiers/common/first_process.h"

#include "warden/tiers/common/agent_process.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/network.h"
#include "warden/tiers/common/pipes.h"

int first_process_open(const struct record *record, struct error *err)
{
    const struct details details = details_decode(record->details);

    return agent_process_open(details.pid, details.start_time, err);
}

int first_process_reopen(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                         struct error *err)
{
    const struct details details = details_decode(record->details);
    _auto_close_ int pidfd = first_process_open(record, err);

    if (pidfd < 0)
        return pidfd;
    /* In case /run was emptied meanwhile. */
    uid_range_pass(&site->uid_ranges, details.first_uid, details.pid);
    return channel_pipes_reopen(details.pid, details.pipes, ret_channel, err);
}

int first_process_capture(const struct site *site, const struct record *record, struct capture *ret,
                          struct error *err)
{
    _auto_close_ int pidfd = first_process_open(record, err);

    return pidfd < 0 ? pidfd : network_capture(pidfd, ret, err);
}

int first_process_set_frozen(const struct site *site, const struct record *record, bool frozen,
                             struct error *err)
{
    return cgroup_set_frozen(record_cgroup(site, record), frozen, err);
}

int first_process_stop(const struct site *site, const struct record *record, struct error *err)
{
    _auto_close_ int pidfd = first_process_open(record, err);

    /* A restore that was cut short. */
    if (details_decode(record->details).pid == 0)
        cgroup_kill_all(record_cgroup(site, record));
    if (pidfd < 0)
        return pidfd;
    agent_process_kill(pidfd);
    /* On v1 a frozen process cannot even die. */
    if (!record->cgroup_home.is_v2)
        first_process_set_frozen(site, record, false, err);
    return agent_process_await_exit(pidfd, err);
}
