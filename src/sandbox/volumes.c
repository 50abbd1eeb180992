#include "sandbox/volumes.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/ids.h"
#include "sandbox/admission.h"
#include "sandbox/body.h"
#include "store/store.h"

#define MOUNT_POINT "/mnt"
#define AIDE_IDLE_MS 5000

struct list volumes = LIST_INIT(volumes);
static struct lock changing = LOCK_INIT(changing);
static const struct volume_row *being_made;

static void add(const struct volume_row *row)
{
    struct volume *volume = xcalloc(1, sizeof *volume);

    volume->references = 1;
    text_copy(volume->id, sizeof volume->id, row->id);
    text_copy(volume->team, sizeof volume->team, row->team);
    text_copy(volume->name, sizeof volume->name, row->name);
    text_copy(volume->token, sizeof volume->token, row->token);
    volume->size = (uint64_t)row->size;
    waiters_init(&volume->turn.released);
    list_append(&volumes, &volume->link);
}

int volumes_open(struct error *err)
{
    return store_each_volume(add, err);
}

static struct volume *volume_ref(struct volume *volume)
{
    volume->references++;
    return volume;
}

struct volume *volume_find(const char *team, const char *id_or_name)
{
    list_for_each (struct volume, volume, &volumes, link)
        if ((!team || text_equal(volume->team, team)) &&
            (text_equal(volume->id, id_or_name) || (team && text_equal(volume->name, id_or_name))))
            return volume_ref(volume);
    return NULL;
}

void volume_unref(struct volume **pointer)
{
    struct volume *volume = take_pointer(pointer);

    if (volume && --volume->references == 0)
        free(volume);
}

uint64_t volumes_size(const char *team)
{
    uint64_t size = being_made && text_equal(being_made->team, team) ? (uint64_t)being_made->size : 0;

    list_for_each (struct volume, volume, &volumes, link)
        size += text_equal(volume->team, team) ? volume->size : 0;
    return size;
}

int volume_make(const char *team, const char *name, uint64_t size, struct volume **ret, struct error *err)
{
    _auto_lock_ struct lock *held = lock_take(&changing);
    _auto_volume_ struct volume *namesake = volume_find(team, name);
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    char id[SANDBOX_ID_SIZE], token[TOKEN_SIZE];
    struct error leftover;
    uint64_t count = 0;

    list_for_each (struct volume, other, &volumes, link)
        count += text_equal(other->team, team);
    if (namesake)
        return error_set(err, -EEXIST, "volume \"%s\" exists: choose another name", name);
    if (count >= this_server->config.max_volumes)
        return error_set(err, -EUSERS,
                         "the team has its most volumes: delete some, or raise volume.max_count");
    if (admit_volume(team, size, err) < 0)
        return err->code;
    random_name(id, sizeof id);
    id_add_mark(id, this_server->config.cluster.node);
    random_hex(token, sizeof token);

    const struct volume_row row = {id, team, name, token, (int64_t)size};
    struct warden_request request = warden_request_for(WARDEN_CREATE_VOLUME, id);
    request.limits.disk = size;
    being_made = &row;
    warden_send(&call, request);

    int r = warden_wait(&call, err) < 0 ? warden_failed(err) : store_add_volume(&row, err);
    being_made = NULL;
    if (r < 0) {
        warden_ask(WARDEN_DELETE_VOLUME, id, &leftover);
        return err->code;
    }
    add(&row);
    *ret = volume_find(team, id);
    return 0;
}

static const struct sandbox *find_user(const struct volume *volume)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        for (size_t i = 0; i < json_array_size(sandbox->options.volumes); i++)
            if (text_equal(
                    json_string_value(json_object_get(json_array_get(sandbox->options.volumes, i), "id")),
                    volume->id))
                return sandbox;
    return NULL;
}

static int volume_is_gone(const struct volume *volume, struct error *err)
{
    return error_set(err, -ENOENT, "volume \"%s\" was not found", volume->name);
}

int volume_remove(struct volume *volume, struct error *err)
{
    _auto_lock_ struct lock *held = lock_take(&changing);
    _auto_lock_ struct lock *turn = lock_take(&volume->turn);
    const struct sandbox *user = find_user(volume);

    if (list_empty(&volume->link))
        return volume_is_gone(volume, err);
    if (user)
        return error_set(err, -EALREADY, "volume \"%s\" is mounted in sandbox %s: kill that first",
                         volume->name, user->id);

    /* First, so that no sandbox takes it meanwhile. */
    list_remove(&volume->link);
    if (store_delete_volume(volume->id, err) < 0) {
        list_append(&volumes, &volume->link);
        return err->code;
    }
    volume->references--; /* The list's. The caller has another. */
    aide_stop(&volume->aide);
    return warden_ask(WARDEN_DELETE_VOLUME, volume->id, err) < 0 ? warden_failed(err) : 0;
}

static void stop_aide_when_idle(void *argument)
{
    _auto_volume_ struct volume *volume = argument;

    for (;;) {
        fiber_sleep(AIDE_IDLE_MS);

        _auto_lock_ struct lock *turn = lock_take(&volume->turn);
        if (!channel_is_busy(volume->aide.channel) &&
            clock_monotonic_ms() - volume->used_at_ms >= AIDE_IDLE_MS) {
            aide_stop(&volume->aide);
            volume->is_watched = false;
            return;
        }
    }
}

static int start_aide(struct volume *volume, struct error *err)
{
    struct attachment attachment = {.kind = ATTACH_VOLUME, .path = MOUNT_POINT};
    _auto_call_ struct guest_call call = {0};

    text_copy(attachment.id, sizeof attachment.id, volume->id);
    aide_stop(&volume->aide);
    if (!volume->is_watched)
        fiber_spawn(stop_aide_when_idle, volume_ref(volume));
    volume->is_watched = true;

    int r = aide_start(&volume->aide, ISOLATION_CONTAINER, NULL, &attachment, 1, err)
                ?: guest_call_open(&call, volume->aide.channel, GUEST_CONFINE, cursor_of(MOUNT_POINT, sizeof MOUNT_POINT), err)
                ?: guest_call_await_end(&call, err);
    volume->aide.is_lost |= r < 0;
    return r;
}

int volume_call_open(struct volume *volume, struct guest_call *call, enum guest_operation operation,
                     struct cursor request, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&volume->turn);

    if (list_empty(&volume->link))
        return volume_is_gone(volume, err);
    if ((!volume->aide.channel || volume->aide.is_lost) && start_aide(volume, err) < 0)
        return err->code;
    volume->used_at_ms = clock_monotonic_ms();
    return guest_call_open(call, volume->aide.channel, operation, request, err);
}
