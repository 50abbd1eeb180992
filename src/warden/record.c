#include "warden/record.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/file.h>

#define RECORD_VERSION 1

/* Not synced, since the processes that it describes do not outlive a power loss either. */
int record_write(const struct site *site, const struct record *record, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    json_t *paths = json_array();

    for (int i = 0; i < CONTROLLER_COUNT; i++)
        json_array_append_new(paths, json_text(record->cgroup_home.paths[i]));

    _auto_json_ json_t *document =
        json_pack("{si ss ss ss sb so sO}", "version", RECORD_VERSION, "boot", site->boot_id, "instance",
                  site->state.instance, "isolation", isolation_name(record->isolation), "cgroup_v2",
                  record->cgroup_home.is_v2, "cgroups", paths, "details", record->details);
    json_write(&text, document);

    /* A restore writes it twice, and the second is the longer. */
    _auto_close_ int fd =
        openat(site->pool.shelves[SHELF_RECORDS], record->id, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : fd_write_all(fd, text.data, text.size);
    return r < 0 ? error_system(err, r, "record %s", record->id) : 0;
}

static bool decode(const struct site *site, json_t *document, struct record *record)
{
    const char *boot, *instance, *isolation;
    json_t *paths, *details;
    int is_v2;

    if (json_unpack(document, "{ss ss ss sb so so}", "boot", &boot, "instance", &instance, "isolation",
                    &isolation, "cgroup_v2", &is_v2, "cgroups", &paths, "details", &details) < 0 ||
        !text_equal(boot, site->boot_id) || !text_equal(instance, site->state.instance) ||
        !isolation_parse(isolation, &record->isolation))
        return false;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const char *path = json_string_value(json_array_get(paths, (size_t)i));

        if (!path || !text_copy(record->cgroup_home.paths[i], CGROUP_PATH_SIZE, path))
            return false;
    }
    record->cgroup_home.is_v2 = is_v2;
    record->details = json_incref(details);
    return true;
}

int record_read(const struct site *site, const char *id, struct record *ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *document = NULL;
    int r = file_read(site->pool.shelves[SHELF_RECORDS], id, MIB, &text);

    if (r < 0 && r != -ENOENT)
        return error_system(err, r, "read the record of %s", id);
    /* One that was cut short belongs to a sandbox that was never let run. */
    if (r == 0 && json_parse(buffer_cursor(&text), &document, err) == 0 &&
        json_integer_value(json_object_get(document, "version")) > RECORD_VERSION)
        return error_set(err, -EPROTO, "%s was started by a newer hutch: upgrade hutch", id);

    ret->id = id;
    if (!document || !decode(site, document, ret))
        return error_set(err, -ESRCH, "%s has no processes", id);
    return 0;
}

int record_lock(const struct site *site, const char *id)
{
    _auto_close_ int fd = openat(site->pool.shelves[SHELF_RECORDS], id, O_RDONLY | O_CLOEXEC);

    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : take_fd(&fd);
}

void record_remove(const struct site *site, const char *id)
{
    unlinkat(site->pool.shelves[SHELF_RECORDS], id, 0);
}

void record_free(struct record *record)
{
    json_decref(take_pointer(&record->details));
}

struct cgroup record_cgroup(const struct site *site, const struct record *record)
{
    return (struct cgroup){site->cgroups.host_root_fd, &record->cgroup_home, record->id};
}
