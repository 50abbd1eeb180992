#include "warden/supervisor.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "warden/base_digest.h"
#include "warden/base_template.h"
#include "warden/crew.h"
#include "warden/egress_files.h"
#include "warden/lifecycle.h"
#include "warden/listener.h"
#include "warden/shares/door.h"
#include "warden/tls_files.h"
#include "warden/transit_keys.h"
#include "warden/trees.h"
#include "warden/worker.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define RESTART_PAUSE_MS 1000

struct supervisor {
    struct config *config;
    struct site site;
    struct crew_orders orders;
    struct crew crew;
    sigset_t signals;
    bool was_ready;
};

static int prepare_process(struct site *site, struct error *err)
{
    struct rlimit files, core;

    if (geteuid() != 0)
        return error_set(err, -EPERM, "serve needs root, to make namespaces, cgroups and mounts: use sudo");
    /* A closed standard descriptor would be taken by the next file that we open. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_errno(err, "open /dev/null");
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Sandboxes get a limit of exactly 1, and cannot raise theirs to it. */
    if (getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_max == 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 1});

    if ((site->host_mounts_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the host's mount namespace");
    /* Our mounts are then never seen by the host, and go away with the last process that uses them. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make a mount namespace (in a container, hutch must be privileged)");
    return 0;
}

static int read_boot_id(struct site *site, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof site->boot_id - 1, &text);

    if (r < 0)
        return error_system(err, r, "read the boot id in /proc");
    buffer_truncate(&text, strcspn(buffer_text(&text), "\n"));
    text_copy(site->boot_id, sizeof site->boot_id, buffer_text(&text));
    return 0;
}

static int prepare_egress(struct crew_orders *orders, struct error *err)
{
    const struct site *site = orders->site;
    _auto_buffer_ struct buffer roots = {0};
    struct seal_key private_key;

    if ((orders->host_network_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the host's network namespace");

    int r = egress_key_load(site, &private_key, err)
                ?: seal_key_public(&private_key, &orders->handover.seal_key, err);
    explicit_bzero(&private_key, sizeof private_key);
    orders->egress_uid = orders->handover.uid + 1;
    return r ?: egress_extra_roots_load(site->config, &roots, err);
}

/* All that can fail quickly comes before the long first build. */
static int write_orders(struct supervisor *self, struct error *err)
{
    struct crew_orders *orders = &self->orders;
    struct api_handover *handover = &orders->handover;
    struct site *site = &self->site;
    int r;

    orders->site = site;
    handover->config = *site->config;
    handover->config.egress.upstream_proxy = (struct proxy){0}; /* It may hold a password. */
    export_config_forget_secrets(&handover->config.export);
    if ((orders->listen_fd = listener_bind(&site->config->listen, err)) < 0)
        return orders->listen_fd;
    if ((orders->program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC)) < 0)
        return error_errno(err, "open our own program");
    /* Before any key is read, since a trial dumps a copy of this process. */
    if ((r = read_boot_id(site, err)) < 0 || (r = tiers_survey(site, handover, err)) < 0)
        return r;
    if ((r = state_folder_load_api_key(&site->state, &site->config->cluster, handover->api_key, err)) < 0 ||
        (r = tls_files_load(site, &orders->pem, &handover->pem_is_issuer, err)) < 0 ||
        (r = transit_hand_over(handover, err)) < 0 ||
        (r = uid_ranges_open(site->config, &site->uid_ranges, err)) < 0 ||
        (r = uid_range_claim(&site->uid_ranges, &handover->uid, err)) < 0 ||
        (r = prepare_egress(orders, err)) < 0)
        return r;
    return 0;
}

/* Before api starts: whoever sees it healthy finds the file, and whoever finds the file waits in the backlog.
 */
static int publish(const struct supervisor *self, struct error *err)
{
    const struct config *config = self->site.config;
    struct local_server server;

    config_public_url(config, server.public_url);
    listener_local_url(config, server.local_url, sizeof server.local_url);
    address_format(&config->domain, server.domain);
    text_copy(server.api_key, sizeof server.api_key, self->orders.handover.api_key);

    int r = local_server_publish(self->site.state.fd, &server, err);
    if (r != -ENOSPC && r != -EDQUOT)
        return r;
    /* It must still start, for whoever wants to make room. */
    log_warn("%s, so \"hutch env\" will not find this server", err->message);
    return 0;
}

static int open_for_business(struct supervisor *self, struct error *err)
{
    struct site *site = &self->site;
    int r;

    if ((r = write_orders(self, err)) < 0 ||
        (r = pool_open(&site->state, site->config, &site->pool, err)) < 0 ||
        (r = base_template_ensure(site, err)) < 0 ||
        (r = base_digest(site, self->orders.handover.base_digest, err)) < 0 ||
        (r = workshop_equip(site, err)) < 0 ||
        (r = egress_furnish(site, self->config->egress.presets, err)) < 0)
        return r;
    self->orders.handover.base_size = base_template_size(site);
    self->orders.handover.base_is_empty = base_template_is_empty(site);
    text_copy(self->orders.handover.config.egress.presets, PRESETS_SIZE, self->config->egress.presets);
    if (pool_make_room(&site->pool, site->pool.headroom, err) < 0)
        log_warn("%s", err->message);
    for (enum isolation isolation = ISOLATION_CONTAINER; isolation < ISOLATION_COUNT; isolation++) {
        const struct tier *tier;

        if (tier_is_available(&self->orders.handover, isolation) &&
            (r = tier_find(isolation, &tier, err) ?: tier->equip(site, err)) < 0)
            return r;
    }
    if (listen(self->orders.listen_fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on port %u", site->config->listen.port);
    if (site->config->mounts_host_folders &&
        (self->orders.share_door_fd = door_open(site, self->orders.handover.door, err)) < 0)
        return self->orders.share_door_fd;
    if (unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "leave the host's network");
    return 0;
}

static void announce(const struct config *config)
{
    char url[AUTHORITY_SIZE + 8];

    log_info("isolation: %s", isolation_name(config->default_isolation));
    if (config->default_isolation == ISOLATION_CONTAINER)
        log_info("sandboxes share this machine's kernel; for a stronger boundary, set isolation.default to "
                 "gvisor or microvm, which \"hutch doctor --fix\" fetches");
    if (config->emulate_microvm)
        log_warn("microvm.emulate is set: emulation is for tests, and is no stronger than a container");
    if (!*config->cluster.node)
        listener_warn_if_plain(config);
    log_info("ready at %s", config_public_url(config, url));
}

/* Returns 0 when told to stop, 1 when the crew has to be replaced, or -errno. */
static int watch_crew(struct supervisor *self, struct error *err)
{
    for (int64_t egress_started_ms = clock_monotonic_ms();;) {
        const struct timespec pause = {.tv_nsec = RESTART_PAUSE_MS / 4 * 1000000L};
        int number = sigtimedwait(&self->signals, NULL, crew_has_egress(&self->crew) ? NULL : &pause);

        if (number == SIGTERM || number == SIGINT || number == SIGHUP)
            return 0;
        if (number == SIGNAL_API_READY && !self->was_ready) {
            announce(&self->orders.handover.config);
            self->was_ready = true;
        }
        if (crew_lost_member(&self->crew, err))
            return self->was_ready ? 1 : -ECHILD;
        if (crew_has_egress(&self->crew) || clock_monotonic_ms() - egress_started_ms < RESTART_PAUSE_MS)
            continue;
        egress_started_ms = clock_monotonic_ms();
        if (crew_start_egress(&self->crew, &self->orders, err) < 0)
            log_error("%s", err->message);
    }
}

static void block_signals(struct supervisor *self)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGCHLD, SIGNAL_API_READY};
    struct sigaction hangup;

    sigemptyset(&self->signals);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        sigaddset(&self->signals, handled[i]);
    /* Under nohup it stays ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&self->signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &self->signals, NULL);
}

static int keep_crew_running(struct supervisor *self, bool ephemeral, struct error *err)
{
    for (;;) {
        int64_t started_ms = clock_monotonic_ms();

        cgroups_sweep(&self->site.cgroups, false);
        int r = crew_start(&self->crew, &self->orders, err);
        if (r == 0)
            r = watch_crew(self, err);
        crew_stop(&self->crew,
                  r == 0 && *self->config->cluster.node && !ephemeral ? API_STOP_AND_PARK : API_STOP);
        if (r <= 0)
            return r;

        log_error("%s; starting again, while sandboxes keep running", err->message);
        if (clock_monotonic_ms() - started_ms < RESTART_PAUSE_MS)
            usleep(RESTART_PAUSE_MS * 1000 / 4);
    }
}

static void end_all(const struct site *site, bool with_files)
{
    _auto_buffer_ struct buffer ids = {0};
    struct error err;
    const char *id;

    if (lifecycle_list(site, &ids, &err) < 0)
        log_error("%s", err.message);
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);)
        if (lifecycle_end_processes(site, id, &err) < 0 ||
            (with_files &&
             (lifecycle_release(site, id, &err) < 0 || lifecycle_delete_layer(site, id, &err) < 0)))
            log_error("%s", err.message);
}

int supervisor_run(struct config *config, const char *state_dir, bool ephemeral, struct error *err)
{
    static struct supervisor self;
    struct site *site = &self.site;
    int r;

    site->config = self.config = config;
    self.orders.handover.is_ephemeral = ephemeral;
    if ((r = prepare_process(site, err)) < 0 || (r = state_folder_open(state_dir, &site->state, err)) < 0)
        return r;
    if ((r = cgroups_open(config, site->state.instance, &site->cgroups, err)) < 0) {
        r = r == -EBUSY ? -ECGROUPSHARED : r;
    } else {
        if ((r = open_for_business(&self, err)) == 0) {
            block_signals(&self);
            r = publish(&self, err) ?: keep_crew_running(&self, ephemeral, err);
            /* They die with a pod's first process, but on cgroup v1 a frozen one would keep that from ending.
             */
            if (ephemeral || (*config->cluster.node && getpid() == 1))
                end_all(site, ephemeral);
            syncfs(site->pool.root_fd);
        }
        door_remove(self.orders.handover.door);
        cgroups_sweep(&site->cgroups, true);
    }
    state_folder_withdraw(&site->state);
    return r;
}
