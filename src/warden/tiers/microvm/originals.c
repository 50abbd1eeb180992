#include "warden/tiers/microvm/originals.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/lifecycle.h"
#include "warden/stage.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/jail/requests.h"
#include "warden/tiers/microvm/disk.h"
#include "warden/tiers/microvm/template_files.h"
#include "wire/sha256.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SHELF STAGE_POOL "/originals"
#define ORIGINALS_KEPT 16
#define ROOM_FOR_ONE (256 * MIB)

/*
 * The helper's stamp changes with QEMU, the kernel, the agent and base. A template's maker chooses bytes of
 * its site, and must not be able to arrive at the name of another's. A booted kernel relies on the processor
 * that it found, and a cloud's machine may come back with another.
 */
static void name_original(const struct launch *launch, struct shape shape, char ret[ORIGINAL_PATH_SIZE / 2])
{
    _auto_buffer_ struct buffer text = {0};
    char key[SHA256_HEX_SIZE], processor[CPU_DESCRIPTION_SIZE];

    file_read(AT_FDCWD, STAGE_TIERS "/microvm/stamp", KIB, &text);
    buffer_add_string(&text, cpu_describe("", processor));
    template_site_read(launch->template_id, &text);
    buffer_printf(&text, "%s %d %u %" PRIu64 " %" PRIu64, launch->template_id, shape.is_emulated, shape.cpus,
                  shape.memory, launch->limits->disk);
    snprintf(ret, ORIGINAL_PATH_SIZE / 2, SHELF "/%.40s", sha256_hex(buffer_cursor(&text), key));
}

static void remove_folder(const char *stem, const char *suffix)
{
    _auto_free_ char *path = xasprintf("%s%s", stem, suffix);
    _auto_(folder_close) DIR *folder = folder_open(AT_FDCWD, path);

    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    rmdir(path);
}

static void remove_parts(const char *stem)
{
    remove_folder(stem, ".bare");
    remove_folder(stem, ".ready");
    remove_folder(stem, ".disk");
}

/* Clones keep what they have open, so only one that is being started from must stay. */
static void drop_least_used(void)
{
    _auto_(folder_close) DIR *shelf = folder_open(AT_FDCWD, SHELF);
    _auto_free_ char *oldest = NULL;
    time_t oldest_time = 0;
    unsigned count = 0;
    struct stat st;

    for (struct dirent *entry; shelf && (entry = folder_next(shelf));) {
        if (fstatat(dirfd(shelf), entry->d_name, &st, 0) < 0 || !S_ISREG(st.st_mode) ||
            (count++ > 0 && st.st_mtime >= oldest_time))
            continue;
        free(oldest);
        oldest = xasprintf(SHELF "/%s", entry->d_name);
        oldest_time = st.st_mtime;
    }

    _auto_close_ int fd = count > ORIGINALS_KEPT ? open(oldest, O_RDWR | O_CLOEXEC) : -1;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && ftruncate(fd, 0) == 0) {
        remove_parts(oldest);
        unlink(oldest);
    }
}

static int save_as(const struct site *site, const char *id, struct shape shape, const char *folder,
                   struct error *err)
{
    _auto_(record_free) struct record record = {0};

    if (mkdir(folder, 0755) < 0)
        return error_errno(err, "make %s", folder);
    return record_read(site, id, &record, err) ?: jail_save(site, &record, folder, shape_encode(shape), err);
}

static int boot(const struct site *site, const struct launch *launch, const struct original *original,
                struct error *err)
{
    const struct launch bare = {.id = launch->id,
                                .template_id = launch->template_id,
                                .isolation = launch->isolation,
                                .limits = launch->limits};
    const struct shape shape = shape_for(site, launch);
    int channel[CHANNEL_ENDS] = {-1, -1};
    struct error leftover;

    int r = disk_format(original->disk, launch->limits->disk, err)
                ?: machine_start(site, &bare, shape, original->disk, NULL, channel, err)
                ?: save_as(site, launch->id, shape, original->bare, err)
                ?: lifecycle_set_frozen(site, launch->id, false, err)
                ?: monitor_ask_by_id(site, launch->id, MONITOR_BEGIN, err)
                ?: save_as(site, launch->id, shape, original->ready, err);
    close_fd(&channel[CHANNEL_READ_END]);
    close_fd(&channel[CHANNEL_WRITE_END]);
    if ((lifecycle_end_processes(site, launch->id, &leftover) < 0 ||
         lifecycle_release(site, launch->id, &leftover) < 0) &&
        r == 0)
        *err = leftover, r = leftover.code;
    return r;
}

/* The file that is named by the key has a byte once all is on disk. */
static int make(const struct site *site, const struct launch *launch, const char *stem,
                const struct original *original, struct error *err)
{
    _auto_free_ char *disk_folder = xasprintf("%s.disk", stem);

    log_info("booting a microVM of %s, which each size of sandbox has to do once", launch->template_id);
    drop_least_used();
    remove_parts(stem);
    if (pool_insist_on_room(&site->pool, ROOM_FOR_ONE, ROOM_FOR_ONE, err) < 0)
        return err->code;
    if (mkdir(disk_folder, 0755) < 0)
        return error_errno(err, "make %s", disk_folder);
    if (boot(site, launch, original, err) < 0) {
        remove_parts(stem);
        error_prepend(err, "cannot boot a microVM");
        return err->code;
    }
    return syncfs(site->pool.root_fd) < 0 || write(original->use_fd, "1", 1) < 0
               ? error_errno(err, "write a booted microVM to disk")
               : 0;
}

int original_open(const struct site *site, const struct launch *launch, struct original *ret,
                  struct error *err)
{
    char stem[ORIGINAL_PATH_SIZE / 2];
    struct stat st;

    name_original(launch, shape_for(site, launch), stem);
    snprintf(ret->bare, sizeof ret->bare, "%s.bare", stem);
    snprintf(ret->ready, sizeof ret->ready, "%s.ready", stem);
    snprintf(ret->disk, sizeof ret->disk, "%s.disk/" DISK_FILE, stem);
    for (int lock = LOCK_SH;; lock = lock == LOCK_SH ? LOCK_EX : LOCK_SH) {
        original_close(ret);
        if ((ret->use_fd = open(stem, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
            TEMP_FAILURE_RETRY(flock(ret->use_fd, lock)) < 0 || fstat(ret->use_fd, &st) < 0)
            return error_errno(err, "find a booted microVM");
        if (lock == LOCK_SH && st.st_size > 0) {
            futimens(ret->use_fd, NULL);
            return 0;
        }
        if (lock == LOCK_EX && st.st_size == 0 && st.st_nlink > 0 && make(site, launch, stem, ret, err) < 0)
            return err->code;
    }
}

void original_close(struct original *original)
{
    close_fd(&original->use_fd);
}
