#include "sandbox/admission.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/fence.h"
#include "sandbox/parking.h"
#include "sandbox/pod_memory.h"
#include "sandbox/teams.h"
#include "sandbox/tripwires.h"
#include "sandbox/volumes.h"

#include <fcntl.h>
#include <stdio.h>

static const char *const words[] = {"live sandboxes", "CPUs", "memory", "disk"};
static int meminfo_fd = -1;

int admission_open(const struct config *config, struct error *err)
{
    if (*config->cluster.node)
        pod_memory_open(config);
    return (meminfo_fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC)) < 0
               ? error_errno(err, "open /proc/meminfo")
               : 0;
}

/* Both are among its first three lines. */
int read_host_memory(struct host_memory *ret, struct error *err)
{
    char text[256] = "";
    const char *total, *available;

    if (pread(meminfo_fd, text, sizeof text - 1, 0) < 0 || !(total = strstr(text, "MemTotal:")) ||
        !(available = strstr(text, "MemAvailable:")))
        return error_set(err, -EIO, "cannot read the host's memory in /proc/meminfo");
    *ret = (struct host_memory){strtoull(strchr(total, ':') + 1, NULL, 10) * KIB,
                                strtoull(strchr(available, ':') + 1, NULL, 10) * KIB};
    pod_memory_bound(ret);
    return 0;
}

/* One that the fleet has paused for a move or a restart keeps its place in its team's quotas. */
static bool is_owed_time(const struct sandbox *sandbox)
{
    return sandbox->options.passage.resumes_for_ms > 0 || sandbox_parked_time(sandbox) > 0;
}

static void count(const struct sandbox *sandbox, bool is_for_quota, struct consumption *sum)
{
    bool runs = sandbox->is_admitted || sandbox->state == SANDBOX_RUNNING ||
                (is_for_quota && is_owed_time(sandbox)),
         has_processes = runs || sandbox->state == SANDBOX_FROZEN;

    sum->used[QUOTA_SANDBOXES] += has_processes;
    sum->used[QUOTA_MILLICPUS] += runs ? sandbox->options.limits.millicpus : 0;
    sum->used[QUOTA_MEMORY] += has_processes ? sandbox->options.limits.memory : 0;
    sum->used[QUOTA_DISK] += sandbox->options.limits.disk;
    sum->paused += sandbox_is_paused(sandbox);
}

/* A NULL team stands for all sandboxes, and no volume. */
struct consumption team_consumption(const char *team)
{
    struct consumption sum = {0};

    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if ((!team || text_equal(sandbox->team, team)) && !sandbox_is_arriving(sandbox))
            count(sandbox, team, &sum);
    if (team)
        sum.used[QUOTA_DISK] += volumes_size(team);
    return sum;
}

static struct consumption consumption_in_fleet(const struct team *team)
{
    struct consumption sum = team_consumption(team->name);

    for (enum quota quota = 0; quota <= QUOTA_DISK; quota++)
        sum.used[quota] += team->elsewhere[quota];
    return sum;
}

bool refusal_is_of_team(const struct error *err)
{
    return (err->code == -EUSERS || err->code == -EAGAIN) && text_after(err->message, "team ");
}

static const char *format_amount(enum quota quota, uint64_t amount, char ret[SIZE_TEXT_SIZE])
{
    if (quota == QUOTA_MEMORY || quota == QUOTA_DISK)
        return units_format_size(amount, ret);
    snprintf(ret, SIZE_TEXT_SIZE, "%.10g", (double)amount / (quota == QUOTA_MILLICPUS ? 1000 : 1));
    return ret;
}

/* Only what grows is refused, so a team that is over a lowered quota can still do all else. */
static int check_quotas(const char *name, const struct consumption *more, struct error *err)
{
    const struct team *team = team_find(name);
    char texts[3][SIZE_TEXT_SIZE];
    struct consumption now;
    bool is_counted = false;

    for (enum quota quota = 0; quota <= QUOTA_DISK; quota++) {
        uint64_t most = team_quota(team, quota);

        if (most == 0 || more->used[quota] == 0)
            continue;
        if (!is_counted)
            now = consumption_in_fleet(team);
        is_counted = true;
        if (now.used[quota] + more->used[quota] > most)
            return error_set(err, -EUSERS,
                             "team %s has a quota of %s for %s, holds %s and needs %s more: %s, "
                             "or have the operator raise it with \"hutch quota\"",
                             name, format_amount(quota, most, texts[0]), words[quota],
                             format_amount(quota, now.used[quota], texts[1]),
                             format_amount(quota, more->used[quota], texts[2]),
                             more->used[quota] > most ? "ask for less"
                             : quota == QUOTA_DISK    ? "delete some sandboxes or volumes"
                                                      : "kill some sandboxes");
    }
    return 0;
}

static void note_growth(const char *name, struct sandbox *sandbox, const struct consumption *more)
{
    const struct team *team = team_find(name);
    bool is_counted = false;
    struct consumption now;

    for (enum quota quota = 0; quota <= QUOTA_DISK; quota++) {
        double most = (double)team_quota(team, quota);

        if (most == 0 || more->used[quota] == 0)
            continue;
        if (!is_counted)
            now = consumption_in_fleet(team);
        is_counted = true;
        tripwires_note_quota(name, sandbox, words[quota], (double)now.used[quota] / most,
                             (double)(now.used[quota] + more->used[quota]) / most);
    }
}

static int check_host(uint64_t more_memory, struct error *err)
{
    const struct config *config = &this_server->config;
    char size[SIZE_TEXT_SIZE];
    struct host_memory host;

    if (read_host_memory(&host, err) < 0)
        return err->code;
    if (host.available < config->memory_reserve)
        return error_set(err, -EUSERS,
                         "the host is full: less than its memory.reserve of %s is available; try again later",
                         units_format_size(config->memory_reserve, size));

    uint64_t most = (uint64_t)((double)host.total * (double)config->memory_overcommit / 1000);
    if (config->memory_overcommit && team_consumption(NULL).used[QUOTA_MEMORY] + more_memory > most)
        return error_set(err, -EUSERS,
                         "the host is full: memory.overcommit lets sandboxes have limits of %s together; try "
                         "again later, or ask for less memory",
                         units_format_size(most, size));
    return 0;
}

int check_host_has_memory(struct error *err)
{
    return check_host(0, err);
}

int64_t sandbox_life_ends_at_ms(const struct sandbox *sandbox)
{
    uint64_t lifetime_ms = team_quota(team_find(sandbox->team), QUOTA_LIFETIME_MS);

    return lifetime_ms ? sandbox->started_at_ms + (int64_t)lifetime_ms : NEVER;
}

int admission_begin(struct sandbox *sandbox, struct sandbox **ret_admitted, struct error *err)
{
    const struct limits *limits = &sandbox->options.limits;
    bool is_new = sandbox->state == SANDBOX_STARTING, has_processes = sandbox->state == SANDBOX_FROZEN;
    struct consumption more = {
        {!has_processes, limits->millicpus, has_processes ? 0 : limits->memory, is_new ? limits->disk : 0},
        0};

    if (sandbox->state == SANDBOX_RUNNING)
        return 0;
    if (sandbox_life_ends_at_ms(sandbox) <= clock_unix_ms())
        return error_set(err, -EACCES,
                         "sandbox \"%s\" is older than its team's quota of lifetime: take a snapshot of it, "
                         "and create another from that",
                         sandbox->id);
    if (is_owed_time(sandbox))
        more = (struct consumption){0};
    if (check_quotas(sandbox->team, &more, err) < 0 ||
        (!has_processes && check_host(limits->memory, err) < 0))
        return err->code;
    note_growth(sandbox->team, is_new ? sandbox : NULL, &more);
    sandbox->is_admitted = true;
    *ret_admitted = sandbox;
    return 0;
}

void admission_end(struct sandbox **admitted)
{
    if (*admitted)
        (*admitted)->is_admitted = false;
}

int admit_volume(const char *team, uint64_t size, struct error *err)
{
    const struct consumption more = {.used[QUOTA_DISK] = size};

    if (check_quotas(team, &more, err) < 0)
        return err->code;
    note_growth(team, NULL, &more);
    return 0;
}
