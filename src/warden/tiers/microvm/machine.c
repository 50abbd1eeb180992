#include "warden/tiers/microvm/machine.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/embedded.h"
#include "warden/stage.h"
#include "warden/tiers/jail/jail.h"
#include "warden/tiers/microvm/disk.h"
#include "warden/tiers/microvm/template_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <time.h>

#define FOLDER STAGE_TIERS "/microvm"
#define KERNEL_MEMORY (96 * MIB)
#define QEMU_MEMORY (192 * MIB)
#define QEMU_THREADS 192

/* Saved machines load only into the devices that they had, so a change here needs a new kind of shape. */
static const char *const fixed_arguments[][2] = {
    {"/usr/bin/qemu-system-x86_64", "-nodefaults"},
    {"-no-user-config", "-no-reboot"},
    {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"},
    {"-machine",
     "microvm,memory-backend=ram,pcie=off,usb=off,rtc=off,pit=off,pic=off,ioapic2=off,suppress-vmdesc=on"},
    {"-display", "none"},
    /* A saved state has no such section. */
    {"-global", "migration.send-configuration=off"},
    {"-global", "virtio-mmio.force-legacy=false"},
    {"-chardev", "file,id=log,path=/proc/self/fd/2"},
    {"-serial", "chardev:log"},
    {"-mon", "chardev=control,mode=control"},
    {"-blockdev", "driver=file,node-name=template,filename=/template,read-only=on,locking=off"},
    /* As in a container, only a snapshot or a pause to disk makes writes last. */
    {"-blockdev", "driver=file,node-name=layer,filename=/layer,locking=off,discard=unmap,cache.no-flush=on"},
    {"-device", "virtio-blk-device,drive=template,num-queues=1"},
    {"-device", "virtio-blk-device,drive=layer,num-queues=1,werror=report"},
    {"-device", "virtio-serial-device,max_ports=3"},
    {"-device", "virtserialport,chardev=channel,nr=1"},
    {"-device", "virtserialport,chardev=side,nr=2"},
    {"-device", "virtio-balloon-device,free-page-reporting=on"},
};

struct shape shape_for(const struct site *site, const struct launch *launch)
{
    return (struct shape){launch->isolation == ISOLATION_MICROVM_EMULATED,
                          (unsigned)MIN_OF((launch->limits->millicpus + 999) / 1000, site->cgroups.host_cpus),
                          launch->limits->memory};
}

json_t *shape_encode(struct shape shape)
{
    return json_pack("{sb si sI}", "emulated", shape.is_emulated, "cpus", (int)shape.cpus, "memory",
                     (json_int_t)shape.memory);
}

struct shape shape_decode(const json_t *encoded)
{
    return (struct shape){json_is_true(json_object_get(encoded, "emulated")),
                          (unsigned)json_integer_value(json_object_get(encoded, "cpus")),
                          (uint64_t)json_integer_value(json_object_get(encoded, "memory"))};
}

static uint64_t ram_size(struct shape shape)
{
    return (shape.memory + shape.memory / 32 + KERNEL_MEMORY) / (2 * MIB) * (2 * MIB);
}

/* An emulated guest counts the host's cycles, and hangs if it has to find their rate itself. */
static uint64_t cycles_per_ms(void)
{
#ifdef __x86_64__
    struct timespec start, end;

    clock_gettime(CLOCK_MONOTONIC_RAW, &start);
    uint64_t first = __builtin_ia32_rdtsc();
    usleep(100000);
    clock_gettime(CLOCK_MONOTONIC_RAW, &end);
    return (__builtin_ia32_rdtsc() - first) * 1000000 /
           (uint64_t)((end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec);
#else
    return 0;
#endif
}

static void add_boot(struct jail *jail, struct shape shape, struct cursor initramfs)
{
    /* At a new address, a program would be translated anew each time that it starts. */
    _auto_free_ char *emulation =
        shape.is_emulated
            ? xasprintf(" mitigations=off norandmaps tsc=reliable tsc_early_khz=%" PRIu64, cycles_per_ms())
            : NULL;

    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = mount_of(FOLDER "/kernel", false)}, "/kernel");
    jail_add(jail, (struct jail_entry){JAIL_FILE, .content = initramfs}, "/initramfs");
    jail_add_argument(jail, "-kernel");
    jail_add_argument(jail, "/kernel");
    jail_add_argument(jail, "-initrd");
    jail_add_argument(jail, "/initramfs");
    jail_add_argument(jail, "-append");
    jail_add_argument(
        jail,
        "console=ttyS0 loglevel=1 panic=-1 reboot=t pci=off swiotlb=noforce no_timer_check cryptomgr.notests "
        "i8042.nokbd i8042.noaux transparent_hugepage=madvise nowatchdog%s",
        emulation ?: "");
    jail->plan.order.is_original = true;
}

static void add_arguments(struct jail *jail, struct shape shape)
{
    static const char *const sockets[] = {
        [RUNNER_FD_CHANNEL] = "channel", [RUNNER_FD_SIDE] = "side", [RUNNER_FD_CONTROL] = "control"};

    for (size_t i = 0; i < ARRAY_SIZE(fixed_arguments); i++) {
        jail_add_argument(jail, "%s", fixed_arguments[i][0]);
        jail_add_argument(jail, "%s", fixed_arguments[i][1]);
    }
    for (int fd = RUNNER_FD_CHANNEL; fd <= RUNNER_FD_CONTROL; fd++) {
        jail_add_argument(jail, "-chardev");
        jail_add_argument(jail, "socket,id=%s,fd=%d", sockets[fd], fd);
    }
    jail_add_argument(jail, "-S");
    jail_add_argument(jail, "-accel");
    jail_add_argument(jail, shape.is_emulated ? "tcg,tb-size=64" : "kvm");
    jail_add_argument(jail, "-cpu");
    /* A guest has no use for virtual machines of its own, and they are the widest part of KVM. Without
     * a timer that always runs (arat), an idle guest would tick. */
    jail_add_argument(jail, shape.is_emulated ? "qemu64,+arat,-svm" : "host,-vmx,-svm");
    jail_add_argument(jail, "-smp");
    jail_add_argument(jail, "%u", shape.cpus);
    jail_add_argument(jail, "-m");
    jail_add_argument(jail, "%" PRIu64 "B", ram_size(shape));
    jail_add_argument(jail, "-object");
    jail_add_argument(jail, "memory-backend-ram,id=ram,merge=off,dump=off,size=%" PRIu64, ram_size(shape));
}

/* None of it stays, so QEMU runs in an empty root. */
static void add_files(struct jail *jail, struct shape shape, const char *disk)
{
    static const char *const libraries[] = {"/usr", "/lib", "/lib64"};
    _auto_free_ char *own_template = xasprintf("%s" OWN_TEMPLATE_SUFFIX, disk);

    for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
        jail_add(jail, (struct jail_entry){JAIL_BORROW, .source = libraries[i]}, "%s", libraries[i]);
    jail_add(jail, (struct jail_entry){.kind = JAIL_PROC}, "/proc");
    jail_add(jail, (struct jail_entry){.kind = JAIL_FOLDER}, "/dev");
    jail_add_device(jail, "null", false);
    if (!shape.is_emulated)
        jail_add_device(jail, "kvm", false);
    jail_add(jail, (struct jail_entry){JAIL_FILE, .content = embedded_ram_shim()}, JAIL_RAM_SHIM);
    jail_add(
        jail,
        (struct jail_entry){JAIL_MOUNT, .fd = template_disk_mount(jail->launch->template_id, own_template)},
        "/template");
    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = mount_of(disk, true)}, "/layer");
}

static char kind_of_tree(const struct attachment *attachment)
{
    if (attachment->kind == ATTACH_SNAPSHOT)
        return attachment->is_bare ? BARE_TREE_OF_SNAPSHOT : TREE_OF_SNAPSHOT;
    return attachment->is_bare ? BARE_TREE_OF_TEMPLATE : TREE_OF_TEMPLATE;
}

int machine_start(const struct site *site, const struct launch *launch, struct shape shape, const char *disk,
                  const char *saved, int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_(jail_close) struct jail jail = {0};
    _auto_buffer_ struct buffer initramfs = {0};

    if (jail_open(&jail, site, launch, err) < 0)
        return err->code;
    add_files(&jail, shape, disk);
    add_arguments(&jail, shape);
    if (saved) {
        jail_add_saved(&jail, saved);
        jail_add_argument(&jail, "-incoming");
        jail_add_argument(&jail, "fd:%d", RUNNER_FD_DEVICES);
    } else {
        int r = file_read(AT_FDCWD, FOLDER "/initramfs", 16 * MIB, &initramfs)
                    ?: template_site_read(launch->template_id, &initramfs);

        if (r < 0)
            return error_system(err, r, "read the initramfs of %s", launch->template_id);
        add_boot(&jail, shape, buffer_cursor(&initramfs));
    }
    for (const struct attachment *a = launch->attachments; a < launch->attachments + launch->attachment_count;
         a++)
        buffer_printf(&jail.trees, "%c%s%c", kind_of_tree(a), a->path, 0);
    jail.own_details = shape_encode(shape);
    jail.monitor = embedded_microvm_monitor();
    jail.plan.ram_size = ram_size(shape);
    jail.plan.order.filesystem_size = filesystem_size_for(launch->limits->disk);
    jail.limits.memory = ram_size(shape) + ram_size(shape) / 64 + QEMU_MEMORY;
    jail.limits.pids = QEMU_THREADS + shape.cpus;
    if (!saved)
        jail.limits.millicpus = shape.cpus * 1000ULL;
    return jail_start(&jail, site, ret_channel, err);
}
