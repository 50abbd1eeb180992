#include "warden/cargo/cargo.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "warden/cargo/porter.h"
#include "warden/layer.h"
#include "warden/shelves.h"
#include "warden/stage.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/images.h"
#include "warden/tiers/microvm/disk.h"
#include "warden/tiers/microvm/template_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#define AS_FILES "a layer"
#define AS_MEMORY "saved memory"

static char *layer_path(const char *id, bool is_snapshot)
{
    return xasprintf(STAGE_POOL "/%s/%s", is_snapshot ? "snapshots" : "sandboxes", id);
}

static int pack_files(const struct site *site, const struct warden_request *request, int api_fd,
                      uint64_t *ret_size, struct error *err)
{
    _auto_free_ char *folder = layer_path(request->id, request->flags & WARDEN_OF_SNAPSHOT);
    _auto_free_ char *own_template = xasprintf("%s/" OWN_TEMPLATE_FILE, folder);
    struct packing_order order = {.omitted = "work",
                                  .most = site->config->ceilings.disk + request->limits.disk};
    _auto_close_ int template = -1;

    /* A saved kernel has its template's disk mounted, and no two nodes make the same one. */
    if (isolation_is_machine(request->isolation) && (request->flags & WARDEN_WITH_MEMORY)) {
        if ((template = template_disk_open(request->template_id, own_template)) < 0)
            return error_errno(err, "open the disk of template %s", request->template_id);
        order.extra_fd = template;
        order.extra_name = OWN_TEMPLATE_FILE;
    }
    if (isolation_is_machine(request->isolation))
        order.omitted = OWN_TEMPLATE_FILE;
    return shipment_send(site, &(struct shipment){AS_FILES, folder, api_fd, &(struct buffer){0}}, &order,
                         ret_size, err);
}

static int make_room(const struct pool *pool, uint64_t size, struct error *err)
{
    char text[SIZE_TEXT_SIZE];
    int r = pool_insist_on_room(pool, size + pool->headroom / 4, size, err);

    if (r == -ENOSPC)
        error_prepend(err, "there is no room for %s", units_format_size(size, text));
    return r;
}

/* Root mounts what lies at the top, so it does not take a porter's word for that. */
static int finish_top(const char *folder, bool is_machine, struct error *err)
{
    _auto_(folder_close) DIR *top = folder_open(AT_FDCWD, folder);
    struct stat st;

    if (!top)
        return error_errno(err, "look at the new layer");
    for (struct dirent *entry; (entry = folder_next(top));) {
        const char *name = entry->d_name;

        if (fstatat(dirfd(top), name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            !(is_machine ? S_ISREG(st.st_mode) &&
                               (text_equal(name, DISK_FILE) || text_equal(name, OWN_TEMPLATE_FILE))
                         : S_ISDIR(st.st_mode) && text_equal(name, "upper")))
            return error_set(err, -EBADMSG, "the files that have arrived are no layer of their tier");
    }
    return is_machine || mkdirat(dirfd(top), "work", 0700) == 0 ? 0 : error_errno(err, "ready the new layer");
}

/* A fork is not charged for what it inherits, and so may hold more than its limit. A copy of a copy neither.
 */
static int forgive_excess(const struct pool *pool, const char *id, uint64_t limit, struct error *err)
{
    uint64_t used;

    if (layer_measure(pool, SHELF_LAYERS, id, &used, err) < 0)
        return err->code;
    if (used <= layer_allowance(limit))
        return 0;
    if (layer_copy(pool, SHELF_LAYERS, id, SHELF_SNAPSHOTS, id, err) < 0)
        return err->code;

    int r = layer_destroy(pool, SHELF_LAYERS, id, err)
                ?: layer_copy(pool, SHELF_SNAPSHOTS, id, SHELF_LAYERS, id, err);
    return layer_destroy(pool, SHELF_SNAPSHOTS, id, r < 0 ? &(struct error){0} : err) ?: r;
}

static int sync_pool(const struct pool *pool, struct error *err)
{
    return syncfs(pool->root_fd) < 0 ? error_errno(err, "write what has arrived to disk") : 0;
}

static int unpack_files(const struct site *site, const struct warden_request *request, int api_fd,
                        struct error *err)
{
    const struct pool *pool = &site->pool;
    const bool is_machine = isolation_is_machine(request->isolation);
    _auto_free_ char *folder = layer_path(request->id, false);
    _auto_buffer_ struct buffer note = {0};
    struct error leftover;

    if (make_room(pool, request->size, err) < 0 || layer_create(pool, SHELF_LAYERS, request->id, err) < 0)
        return err->code;

    int r = shipment_receive(site, &(struct shipment){AS_FILES, folder, api_fd, &note}, err)
                ?: finish_top(folder, is_machine, err) ?: sync_pool(pool, err)
                ?: is_machine ? 0 : forgive_excess(pool, request->id, request->limits.disk, err);
    if (r < 0 && layer_destroy(pool, SHELF_LAYERS, request->id, &leftover) < 0)
        log_warn("%s", leftover.message);
    return r;
}

/* NULL unless the tier keeps agents, and the saved memory names one. */
static const char *agent_of(const struct tier *tier, const json_t *details)
{
    const char *name = json_get_text(details, "agent");

    return tier->read_agent && id_is_valid(name, FINGERPRINT_SIZE) ? name : NULL;
}

/* The manifest travels in the note, so the folder can be restored only once all of it has come. */
static int pack_memory(const struct site *site, const struct tier *tier, const char *snapshot_id, int api_fd,
                       uint64_t *ret_size, struct error *err)
{
    _auto_free_ char *folder = snapshot_memory_folder(snapshot_id);
    _auto_buffer_ struct buffer text = {0}, note = {0};
    _auto_json_ json_t *details = NULL;

    if (images_read_details(folder, &details, err) < 0)
        return err->code;
    json_write(&text, details);
    buffer_add_blob(&note, buffer_cursor(&text));

    const char *agent = agent_of(tier, details);
    int r = agent ? tier->read_agent(agent, &note) : 0;
    if (r < 0)
        return error_system(err, r, "read the agent that the memory was saved with");
    return shipment_send(site, &(struct shipment){AS_MEMORY, folder, api_fd, &note},
                         &(struct packing_order){.omitted = IMAGES_MANIFEST, .most = UINT64_MAX}, ret_size,
                         err);
}

static int take_memory(const struct site *site, const struct tier *tier, const char *folder, int api_fd,
                       struct error *err)
{
    _auto_buffer_ struct buffer note = {0};
    _auto_json_ json_t *details = NULL;
    struct cursor rest, text;

    if (shipment_receive(site, &(struct shipment){AS_MEMORY, folder, api_fd, &note}, err) < 0)
        return err->code;
    rest = buffer_cursor(&note);
    if (!cursor_blob(&rest, &text) || json_parse(text, &details, err) < 0)
        return error_set(err, -EBADMSG, "the memory that has arrived is damaged");

    const char *agent = rest.size > 0 ? agent_of(tier, details) : NULL;
    int r = agent ? tier->keep_agent(site, agent, rest) : 0;
    if (r < 0)
        return error_system(err, r, "keep the agent that the memory was saved with");
    return images_finish(folder, take_pointer(&details), err);
}

static int unpack_memory(const struct site *site, const struct tier *tier,
                         const struct warden_request *request, int api_fd, struct error *err)
{
    const struct pool *pool = &site->pool;
    const char *id = request->snapshot_id;
    _auto_free_ char *folder = snapshot_memory_folder(id);
    struct error leftover;

    if (layer_exists(pool, SHELF_SNAPSHOTS, id))
        return error_set(err, -EEXIST, "snapshot %s exists", id);
    if (make_room(pool, request->size, err) < 0)
        return err->code;
    if (mkdir(folder, 0755) < 0)
        return error_errno(err, "make a folder for the memory of snapshot %s", id);

    int r = take_memory(site, tier, folder, api_fd, err)
                ?: layer_copy(pool, SHELF_LAYERS, request->id, SHELF_SNAPSHOTS, id, err) ?: sync_pool(pool, err);
    if (r < 0 && snapshot_delete(site, id, &leftover) < 0)
        log_warn("%s", leftover.message);
    return r;
}

int cargo_handle(const struct site *site, const struct warden_request *request, int api_fd,
                 uint64_t *ret_size, struct error *err)
{
    const struct tier *tier;

    if (tier_find(request->isolation, &tier, err) < 0)
        return err->code;
    switch (request->operation) {
    case WARDEN_PACK_FILES:
        return pack_files(site, request, api_fd, ret_size, err);
    case WARDEN_PACK_MEMORY:
        return pack_memory(site, tier, request->id, api_fd, ret_size, err);
    case WARDEN_UNPACK_FILES:
        return unpack_files(site, request, api_fd, err);
    default:
        return unpack_memory(site, tier, request, api_fd, err);
    }
}
