#include "warden/tiers/gvisor/gvisor.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/common/identity.h"
#include "warden/tiers/common/images.h"
#include "warden/tiers/common/mount_point.h"
#include "warden/tiers/common/overlay.h"
#include "warden/tiers/gvisor/bundle.h"
#include "warden/tiers/jail/jail.h"
#include "warden/tiers/jail/requests.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define FOLDER STAGE_TIERS "/gvisor"
#define LAYER_NAME "gvisor"
#define KERNEL_MEMORY (192 * MIB)
/* gVisor has a process for each of the sandbox's, and threads besides. It dies if the host refuses one. */
#define HOST_TASKS_EACH 4
#define KERNEL_THREADS 256

static char agent[FINGERPRINT_SIZE];

static int run_helper(const char *action, const char *state_dir, struct cursor input, struct error *err)
{
    return program_run_helper("gvisor", embedded_gvisor_script(),
                              (const char *[]){action, state_dir, agent, NULL}, input, err);
}

static int probe(const struct config *config, const char *state_dir, struct error *err)
{
    return run_helper("probe", state_dir, (struct cursor){0}, err);
}

static int fix(const char *state_dir, struct error *err)
{
    return run_helper("fetch", state_dir, (struct cursor){0}, err);
}

static int equip(const struct site *site, struct error *err)
{
    fingerprint(embedded_gvisor_agent(), agent);
    return run_helper("equip", site->state.path, embedded_gvisor_agent(), err);
}

static int prepare(const struct site *site, bool for_saving, struct error *err)
{
    return for_saving ? jails_prepare(err) : 0;
}

static int furnish(const struct jail *jail, struct error *err)
{
    for (size_t i = 0; i < jail->launch->attachment_count; i++) {
        _auto_close_ int point = mount_point_open(BUNDLE_ROOT, jail->launch->attachments[i].path, err);

        if (point < 0)
            return point;
    }
    return 0;
}

static int add_files(struct jail *jail, const struct site *site, struct error *err)
{
    static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty"};
    _auto_(rootfs_close) struct rootfs rootfs = ROOTFS_NONE;
    _auto_close_ int user_namespace = user_namespace_for_range(jail->first_uid, err);

    if (user_namespace < 0 ||
        rootfs_make(site, jail->launch, LAYER_NAME, user_namespace, jail->first_uid, &rootfs, err) < 0)
        return err->code;
    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = take_fd(&rootfs.root_fd)}, BUNDLE_ROOT);
    for (size_t i = 0; i < rootfs.attached_count; i++)
        jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = take_fd(&rootfs.attached_fds[i])},
                 BUNDLE_ATTACHED, i);
    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = mount_of(FOLDER "/tools", false)}, BUNDLE_TOOLS);
    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = mount_of(FOLDER "/chosen", false), .stays = true},
             JAIL_RUNSC);
    jail_add(jail, (struct jail_entry){JAIL_PROC, .stays = true}, "/proc");
    /* A namespace within ours may mount /proc only if it can see one with no mask. */
    jail_add(jail, (struct jail_entry){.kind = JAIL_PROC}, "/unmasked");
    jail_add(jail, (struct jail_entry){JAIL_FOLDER, .stays = true}, "/tmp");
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        jail_add_device(jail, devices[i], i == 0);
    return 0;
}

static void add_arguments(struct jail *jail, bool is_restore)
{
    static const char *const arguments[] = {JAIL_RUNSC,
                                            JAIL_RUNSC_STATE,
                                            "--ignore-cgroups",
                                            "--platform=systrap",
                                            "--overlay2=none",
                                            "--network=sandbox", /* with a loopback and nothing else */
                                            "--net-raw",

                                            "--panic-log=/proc/self/fd/2"};

    for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
        jail_add_argument(jail, "%s", arguments[i]);
    jail_add_argument(jail, is_restore ? "restore" : "run");
    if (is_restore)
        jail_add_argument(jail, "--image-path=" JAIL_SAVED);
    jail_add_argument(jail, "--detach");
    jail_add_argument(jail, "--bundle=/");
    jail_add_argument(jail, JAIL_RUNSC_ID);
}

/* `its_agent` is the one that it runs, which may be older than ours or have come from another node. */
static int start_jail(const struct site *site, const struct launch *launch, const char *saved,
                      const char *its_agent, int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_(jail_close) struct jail jail = {0};
    _auto_buffer_ struct buffer bundle = {0};

    if (jail_open(&jail, site, launch, err) < 0 || add_files(&jail, site, err) < 0)
        return err->code;
    bundle_write(launch, its_agent, &bundle);
    jail.own_details = json_pack("{ss}", "agent", its_agent);
    jail_add(&jail, (struct jail_entry){JAIL_FILE, .content = buffer_cursor(&bundle)}, "/config.json");
    if (saved)
        jail_add_saved(&jail, saved);
    add_arguments(&jail, saved);
    jail.monitor = embedded_gvisor_monitor();
    jail.furnish = furnish;
    jail.limits.memory += KERNEL_MEMORY + jail.limits.memory / 8;
    jail.limits.pids = jail.limits.pids * HOST_TASKS_EACH + KERNEL_THREADS;
    return jail_start(&jail, site, ret_channel, err);
}

static int start(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err)
{
    return start_jail(site, launch, NULL, agent, ret_channel, err)
               ?: monitor_ask_by_id(site, launch->id, MONITOR_BEGIN, err);
}

static int save(const struct site *site, const struct record *record, const struct launch *launch,
                const char *folder, struct error *err)
{
    return jail_save(site, record, folder,
                     json_incref(json_object_get(record->details, "own")) ?: json_object(), err);
}

static int restore(const struct site *site, const struct launch *launch, const char *folder,
                   int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_json_ json_t *details = NULL;

    if (images_read_details(folder, &details, err) < 0)
        return err->code;
    return start_jail(site, launch, folder, json_string_value(json_object_get(details, "agent")) ?: agent,
                      ret_channel, err) < 0
               ? jail_restore_failed(err)
               : 0;
}

static int describe_runtime(struct buffer *out)
{
    return file_read(AT_FDCWD, FOLDER "/version", KIB, out);
}

static int read_agent(const char *name, struct buffer *out)
{
    _auto_free_ char *path = xasprintf(FOLDER "/tools/%s/hutch-agent", name);

    return file_read(AT_FDCWD, path, 16 * MIB, out);
}

static int keep_agent(const struct site *site, const char *name, struct cursor program)
{
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    _auto_close_ int tools = mount_of(FOLDER "/tools", true);

    if (tools < 0 || mount_setattr(tools, "", AT_EMPTY_PATH, &writable, sizeof writable) < 0 ||
        (mkdirat(tools, name, 0755) < 0 && errno != EEXIST))
        return -errno;

    _auto_close_ int folder = openat(tools, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    return faccessat(folder, "hutch-agent", F_OK, 0) == 0
               ? 0
               : file_replace(folder, "hutch-agent", program, 0755);
}

const struct tier gvisor_tier = {
    .probe = probe,
    .fix = fix,
    .equip = equip,
    .prepare = prepare,
    .start = start,
    .reopen = first_process_reopen,
    .capture = first_process_capture,
    .watch_execs = jail_watch_execs,
    .set_frozen = jail_set_frozen,
    .save = save,
    .restore = restore,
    .describe_runtime = describe_runtime,
    .read_agent = read_agent,
    .keep_agent = keep_agent,
    .explain = jail_explain,
    .stop = first_process_stop,
};
