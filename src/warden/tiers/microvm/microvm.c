#include "warden/tiers/microvm/microvm.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/embedded.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/common/images.h"
#include "warden/tiers/jail/jail.h"
#include "warden/tiers/jail/requests.h"
#include "warden/tiers/microvm/disk.h"
#include "warden/tiers/microvm/originals.h"

#include <fcntl.h>

static int run_helper(const char *action, const char *state_dir, struct cursor input, struct error *err)
{
    return program_run_helper("microvm", embedded_microvm_script(),
                              (const char *[]){action, state_dir, HUTCH_VERSION, NULL}, input, err);
}

static int probe_kvm(const struct config *config, const char *state_dir, struct error *err)
{
    if (config->emulate_microvm)
        return error_set(err, -EOPNOTSUPP,
                         "microvm.emulate is set, and emulation is no boundary: unset it to use KVM");
    return run_helper("probe_kvm", state_dir, (struct cursor){0}, err);
}

static int probe_emulation(const struct config *config, const char *state_dir, struct error *err)
{
    if (!config->emulate_microvm)
        return error_set(err, -EOPNOTSUPP, "microvm.emulate is not set");
    return run_helper("probe_files", state_dir, (struct cursor){0}, err);
}

static int fix(const char *state_dir, struct error *err)
{
    return run_helper("fetch", state_dir, (struct cursor){0}, err);
}

static int equip(const struct site *site, struct error *err)
{
    return run_helper("equip", site->state.path, embedded_microvm_agent(), err);
}

static int prepare(const struct site *site, bool for_saving, struct error *err)
{
    return for_saving ? jails_prepare(err) : 0;
}

static int check_launch(const struct launch *launch, struct error *err)
{
    for (size_t i = 0; i < launch->attachment_count; i++)
        if (launch->attachments[i].kind == ATTACH_VOLUME)
            return error_set(err, -ERANGE, "a microVM cannot mount a volume");
    if (filesystem_size_for(launch->limits->disk) > DISK_SLOT_SIZE)
        return error_set(err, -ERANGE, "a microVM's disk can have 900 GiB at most: lower hutch.disk_mb");
    return 0;
}

static int clone_machine(const struct site *site, const struct launch *launch, const char *saved,
                         int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_free_ char *disk = disk_path(launch);
    _auto_json_ json_t *shape = NULL;

    return images_read_details(saved, &shape, err)
               ?: machine_start(site, launch, shape_decode(shape), disk, saved, ret_channel, err);
}

static int start(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err)
{
    _auto_(original_close) struct original original = {.use_fd = -1};
    bool is_plain = launch->layer_is_new && launch->attachment_count == 0;

    return check_launch(launch, err) ?: original_open(site, launch, &original, err) ?: disk_ready(site, launch, original.disk, err)
               ?: clone_machine(site, launch, is_plain ? original.ready : original.bare, ret_channel, err)
               ?: is_plain ? 0 : monitor_ask_by_id(site, launch->id, MONITOR_BEGIN, err);
}

static int save(const struct site *site, const struct record *record, const struct launch *launch,
                const char *folder, struct error *err)
{
    return jail_save(site, record, folder, json_incref(json_object_get(record->details, "own")), err);
}

static int restore(const struct site *site, const struct launch *launch, const char *folder,
                   int ret_channel[CHANNEL_ENDS], struct error *err)
{
    if (check_launch(launch, err) < 0 || disk_ready(site, launch, NULL, err) < 0)
        return err->code;
    return clone_machine(site, launch, folder, ret_channel, err) < 0 ? jail_restore_failed(err) : 0;
}

/* Its kernel and its agent are in its memory. */
static int describe_runtime(struct buffer *out)
{
    return file_read(AT_FDCWD, STAGE_TIERS "/microvm/version", KIB, out);
}

#define OPERATIONS                                                                                           \
    .fix = fix, .equip = equip, .prepare = prepare, .start = start, .reopen = first_process_reopen,          \
    .capture = first_process_capture, .set_frozen = jail_set_frozen, .flush = jail_flush, .save = save,      \
    .restore = restore, .describe_runtime = describe_runtime, .explain = jail_explain,                       \
    .stop = first_process_stop

const struct tier microvm_tier = {.probe = probe_kvm, OPERATIONS};
const struct tier emulated_microvm_tier = {.probe = probe_emulation, OPERATIONS};
