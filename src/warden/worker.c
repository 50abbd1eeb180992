/* api may be in hostile hands, so every field of a request is checked here before it is used. */
#include "warden/worker.h"

#include "base/file.h"
#include "base/text.h"
#include "warden/cargo/cargo.h"
#include "warden/cargo/porter.h"
#include "warden/layer.h"
#include "warden/lifecycle.h"
#include "warden/program.h"
#include "warden/remains.h"
#include "warden/shares/folder.h"
#include "warden/shelves.h"
#include "warden/stage.h"
#include "warden/tiers/common/common.h"
#include "warden/trees.h"

struct worker {
    const struct site *site;
    int lane_fd;
    pid_t supervisor;
    const struct api_handover *abilities;
    bool is_heavy;
};

struct answer {
    struct warden_reply reply;
    int fds[WARDEN_REPLY_FDS];
    bool has_started;
    int api_fd; /* what came with the request, or -1 */
};

static bool limits_are_allowed(const struct limits *asked, const struct limits *most)
{
    const struct limits least = {LEAST_MILLICPUS, LEAST_MEMORY, LEAST_DISK, LEAST_PIDS};

    return asked->millicpus >= least.millicpus && asked->millicpus <= most->millicpus &&
           asked->memory >= least.memory && asked->memory <= most->memory && asked->disk >= least.disk &&
           asked->disk <= most->disk && asked->pids >= least.pids && asked->pids <= most->pids;
}

static bool is_id(const char id[SANDBOX_ID_SIZE])
{
    return id_is_valid(id, SANDBOX_ID_SIZE) && strlen(id) == SANDBOX_ID_SIZE - 1;
}

static bool is_tree(const char id[SANDBOX_ID_SIZE])
{
    return is_id(id) || text_equal(id, BASE_TEMPLATE);
}

/* It runs no code of a guest's, so isolation.minimum does not bind it. */
static bool is_workshop(const struct warden_request *request)
{
    return request->operation == WARDEN_CREATE && request->isolation == ISOLATION_CONTAINER &&
           text_equal(request->template_id, WORKSHOP_TEMPLATE);
}

static bool share_is_valid(const struct warden_request *request, const struct attachment *a)
{
    struct error ignored;

    return is_id(a->id) && share_check_tier(request->isolation, a->mode, &ignored) == 0 &&
           (a->gid < SHARE_FIRST_SPARE_GID || a->gid > SHARE_UNUSED_GID);
}

static bool attachment_is_valid(const struct warden_request *request, const struct attachment *a)
{
    if (a->path[0] != '/' || strnlen(a->path, sizeof a->path) == sizeof a->path || strchr(a->path, ':'))
        return false;
    switch (a->kind) {
    case ATTACH_VOLUME:
        return is_id(a->id);
    case ATTACH_SNAPSHOT:
        return is_id(a->id) && is_tree(a->tree);
    case ATTACH_TEMPLATE:
        return is_tree(a->tree);
    case ATTACH_PART:
        return is_workshop(request) && is_id(a->id) && (unsigned)a->part < PART_COUNT;
    case ATTACH_HOST_PROGRAMS:
        return is_workshop(request);
    case ATTACH_SHARE:
        return share_is_valid(request, a) && !a->is_bare;
    case ATTACH_SHARE_VIEW:
        return share_is_valid(request, a) && a->mode == SHARE_COPY_ON_WRITE &&
               (!*a->snapshot || is_id(a->snapshot));
    default:
        return false;
    }
}

static bool attachments_are_valid(const struct warden_request *request)
{
    if (request->attachment_count > ATTACHMENTS_MAX)
        return false;
    for (size_t i = 0; i < request->attachment_count; i++)
        if (!attachment_is_valid(request, &request->attachments[i]))
            return false;
    return true;
}

static bool can_save(const struct worker *worker, enum isolation isolation)
{
    return worker->is_heavy && worker->abilities->tiers[isolation].memory_refusal.code == 0;
}

static int read_launch(const struct worker *worker, const struct warden_request *request, struct launch *ret,
                       struct error *err)
{
    if (!(is_tree(request->template_id) || is_workshop(request)) || !attachments_are_valid(request))
        return error_set(err, -EINVAL, "the warden was given a malformed template or volume");
    if (request->isolation == ISOLATION_AUTO || request->isolation >= ISOLATION_COUNT ||
        (!worker->is_heavy && request->isolation != ISOLATION_CONTAINER))
        return error_set(err, -EINVAL, "the warden was given a wrong tier");
    if ((request->flags & WARDEN_WITH_MEMORY || request->operation == WARDEN_RESTORE) &&
        !can_save(worker, request->isolation))
        return error_set(err, -ENOSYS, "this server cannot save memory: \"hutch doctor\" says why");
    *ret = (struct launch){request->id,
                           request->template_id,
                           request->isolation,
                           &request->limits,
                           request->operation == WARDEN_CREATE,
                           request->attachments,
                           request->attachment_count,
                           request->flags & WARDEN_UNRESERVED,
                           NULL};
    return 0;
}

static int start(const struct worker *worker, const struct warden_request *request, struct answer *answer,
                 struct error *err)
{
    const struct config *config = worker->site->config;
    _auto_free_ char *memory =
        request->operation == WARDEN_RESTORE ? snapshot_memory_folder(request->snapshot_id) : NULL;
    const struct tier *tier;
    struct launch launch;

    if (!limits_are_allowed(&request->limits, &config->ceilings))
        return error_set(err, -ERANGE,
                         "the sandbox's limits are above the server's: raise the sandbox.max_* settings");
    if (is_workshop(request) ? worker->abilities->tiers[ISOLATION_CONTAINER].refusal.code < 0
                             : !tier_is_available(worker->abilities, request->isolation))
        return error_set(err, -ERANGE, "the %s tier is not available on this server",
                         isolation_name(request->isolation));
    answer->has_started = true;

    _auto_(capture_close) struct capture capture = CAPTURE_NONE;
    int r = read_launch(worker, request, &launch, err) ?: tier_find(request->isolation, &tier, err);
    if (r < 0)
        return r;
    launch.ret_capture = request->flags & WARDEN_WITH_CAPTURE ? &capture : NULL;
    if ((r = lifecycle_start(worker->site, tier, &launch, memory, answer->fds, err)) < 0)
        return r;
    for (int i = 0; i < CAPTURE_FD_COUNT; i++)
        answer->fds[CHANNEL_ENDS + i] = take_fd(&capture.fds[i]);
    return 0;
}

static int snapshot(const struct worker *worker, const struct warden_request *request, struct answer *answer,
                    struct error *err)
{
    struct launch source;

    return read_launch(worker, request, &source, err)
               ?: snapshot_take(worker->site, &source, request->snapshot_id, request->flags,
                                &answer->reply.generation, err);
}

static int watch_execs(const struct worker *worker, const struct warden_request *request,
                       struct answer *answer, struct error *err)
{
    struct launch launch;

    if (!worker->site->config->audit.execs)
        return error_set(err, -EINVAL, "audit.execs is off");
    return read_launch(worker, request, &launch, err)
               ?: lifecycle_watch_execs(worker->site, &launch, answer->fds, err);
}

static int stop(const struct site *site, const char *id, struct error *err)
{
    int r;

    if ((r = lifecycle_end_processes(site, id, err)) < 0 || (r = lifecycle_release(site, id, err)) < 0)
        return r;
    return syncfs(site->pool.root_fd) < 0 ? error_errno(err, "write the files of %s to disk", id) : 0;
}

static int list(const struct site *site, enum warden_operation operation, struct answer *answer,
                struct error *err)
{
    _auto_buffer_ struct buffer ids = {0};
    int r = operation == WARDEN_LIST_SANDBOXES ? lifecycle_list(site, &ids, err)
            : operation == WARDEN_LIST_SHARES ? pool_list(&site->pool, SHELF_SHARES, &ids, err)
            : operation == WARDEN_LIST_TREES ? trees_list(&ids, err) : operation == WARDEN_LIST_VOLUMES ? pool_list(&site->pool, SHELF_VOLUMES, &ids, err)
            : pool_list(&site->pool, SHELF_SNAPSHOTS, &ids, err) ?: pool_list(&site->pool, SHELF_IMAGES, &ids, err);

    if (r < 0)
        return r;
    r = answer->fds[0] = memory_file(buffer_cursor(&ids));
    return r < 0 ? error_system(err, r, "pass on a list of ids") : 0;
}

static int capture(const struct site *site, const char *id, struct answer *answer, struct error *err)
{
    struct capture made = CAPTURE_NONE;
    int r = lifecycle_capture(site, id, &made, err);

    memcpy(answer->fds, made.fds, sizeof made.fds);
    return r;
}

static int claim_share(const struct site *site, const char *id, struct answer *answer, struct error *err)
{
    struct share share;
    int r = share_claim(&site->pool, id, &share, err);

    if (r < 0)
        return r;
    r = answer->fds[0] = memory_file(cursor_of(&share.facts, sizeof share.facts));
    return r < 0 ? error_system(err, r, "pass on a share") : 0;
}

static int handle_cargo(const struct worker *worker, const struct warden_request *request,
                        struct answer *answer, struct error *err)
{
    const uint32_t operation = request->operation;
    struct launch launch;

    if (!worker->is_heavy || answer->api_fd < 0 || request->size > INT64_MAX ||
        !tier_is_available(worker->abilities, request->isolation) ||
        (operation == WARDEN_UNPACK_MEMORY && !is_id(request->snapshot_id)))
        return error_set(err, -EINVAL, "the warden was given a malformed order to pack or unpack");
    return read_launch(worker, request, &launch, err)
               ?: cargo_handle(worker->site, request, answer->api_fd, &answer->reply.usage.disk, err);
}

static int describe_runtime(const struct worker *worker, enum isolation isolation, struct answer *answer,
                            struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    const struct tier *tier;

    if (!tier_is_available(worker->abilities, isolation) || tier_find(isolation, &tier, err) < 0 ||
        !tier->describe_runtime)
        return error_set(err, -EINVAL, "the warden was given a wrong tier");

    int r =
        tier->describe_runtime(&text) ?: (answer->fds[0] = memory_file(cursor_trim(buffer_cursor(&text))));
    return r < 0 ? error_system(err, r, "find the version of the %s tier", isolation_name(isolation)) : 0;
}

static int carry_out(const struct worker *worker, const struct warden_request *request, struct answer *answer,
                     struct error *err)
{
    const struct site *site = worker->site;
    const char *id = request->id;

    if (request->operation >= WARDEN_LIST_SANDBOXES && request->operation <= WARDEN_LIST_VOLUMES)
        return list(site, request->operation, answer, err);
    if (request->operation == WARDEN_READY)
        return kill(worker->supervisor, SIGNAL_API_READY) < 0 ? error_errno(err, "tell the supervisor") : 0;
    if (request->operation == WARDEN_DESCRIBE_RUNTIME)
        return describe_runtime(worker, request->isolation, answer, err);
    if (!is_id(id) || (request->operation >= WARDEN_SNAPSHOT && request->operation <= WARDEN_RESTORE &&
                       !is_id(request->snapshot_id)))
        return error_set(err, -EINVAL, "the warden was given a malformed id");

    switch (request->operation) {
    case WARDEN_CREATE:
    case WARDEN_BOOT:
    case WARDEN_RESTORE:
        return start(worker, request, answer, err);
    case WARDEN_REOPEN:
        return lifecycle_reopen(site, id, answer->fds, err);
    case WARDEN_CAPTURE:
        return capture(site, id, answer, err);
    case WARDEN_WATCH_EXECS:
        return watch_execs(worker, request, answer, err);
    case WARDEN_FREEZE:
    case WARDEN_THAW:
        return lifecycle_set_frozen(site, id, request->operation == WARDEN_FREEZE, err);
    case WARDEN_MEASURE:
        return lifecycle_measure(site, id, &answer->reply.usage, err);
    case WARDEN_EXPLAIN:
        return lifecycle_explain(site, id, err);
    case WARDEN_FLUSH:
        return lifecycle_flush(site, id, err);
    case WARDEN_STOP:
        return stop(site, id, err);
    case WARDEN_DESTROY:
        if (lifecycle_end_processes(site, id, err) < 0)
            return err->code;
        answer->reply.remains =
            request->flags & WARDEN_KEEPS_FILES ? remains_of(&site->pool, id) : REMAINS_NONE;
        return 0;
    case WARDEN_SHELVE:
        return remains_shelve(&site->pool, id, request->snapshot_id, err);
    case WARDEN_SNAPSHOT:
        return snapshot(worker, request, answer, err);
    case WARDEN_COPY:
        return snapshot_copy_to_layer(site, request->snapshot_id, id, err);
    case WARDEN_DELETE_SNAPSHOT:
        return snapshot_delete(site, id, err);
    case WARDEN_CREATE_VOLUME:
        return volume_create(
            site, id, MAX_OF(LEAST_DISK, MIN_OF(request->limits.disk, site->config->max_volume_size)), err);
    case WARDEN_DELETE_VOLUME:
        return layer_destroy(&site->pool, SHELF_VOLUMES, id, err);
    case WARDEN_CREATE_TREE:
        if (*request->template_id && !is_tree(request->template_id))
            return error_set(err, -EINVAL, "the warden was given a malformed template");
        return tree_create(id, request->template_id, err);
    case WARDEN_SYNC_TREES:
        return trees_sync(err);
    case WARDEN_DELETE_TREE:
        return tree_delete(id, err);
    case WARDEN_CLAIM_SHARE:
        return claim_share(site, id, answer, err);
    case WARDEN_DELETE_SHARE:
        return share_delete(&site->pool, id, err);
    case WARDEN_PACK_FILES:
    case WARDEN_PACK_MEMORY:
    case WARDEN_UNPACK_FILES:
    case WARDEN_UNPACK_MEMORY:
        return handle_cargo(worker, request, answer, err);
    default:
        return error_set(err, -EINVAL, "the warden knows no operation %u", request->operation);
    }
}

/* Takes the descriptor. */
static void serve(const struct worker *worker, const struct warden_request *request, int api_fd)
{
    struct answer answer = {.reply.serial = request->serial, .fds = WARDEN_NO_FDS, .api_fd = api_fd};
    size_t fd_count = 0;
    struct error err;

    int r = carry_out(worker, request, &answer, &err);
    close_fd(&answer.api_fd);
    if (r < 0)
        error_write(&answer.reply.error, r, "%s", err.message);
    while (fd_count < WARDEN_REPLY_FDS && answer.fds[fd_count] >= 0)
        fd_count++;
    message_send(worker->lane_fd, &answer.reply, sizeof answer.reply, answer.fds, r < 0 ? 0 : fd_count);
    while (fd_count > 0)
        close_fd(&answer.fds[--fd_count]);

    if (answer.has_started)
        common_after_start();
    if (r == 0 && request->operation == WARDEN_DESTROY &&
        (lifecycle_release(worker->site, request->id, &err) < 0 ||
         (answer.reply.remains != REMAINS_CHANGED &&
          lifecycle_delete_layer(worker->site, request->id, &err) < 0)))
        log_error("%s", err.message);
}

static int prepare(const struct worker *worker, struct error *err)
{
    const char *host_paths[8 + ISOLATION_COUNT] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/dev"};
    const struct tier *tiers[ISOLATION_COUNT] = {0};
    size_t count = 7;

    for (enum isolation isolation = ISOLATION_CONTAINER; isolation < ISOLATION_COUNT; isolation++)
        if (worker->abilities->tiers[isolation].refusal.code == 0 &&
            tier_find(isolation, &tiers[isolation], err) == 0 && can_save(worker, isolation) &&
            tiers[isolation]->extra_host_path)
            host_paths[count++] = tiers[isolation]->extra_host_path;
    if ((worker->is_heavy && porters_prepare(worker->site->config, err) < 0) ||
        stage_enter(worker->site, worker->is_heavy ? host_paths : (const char *[]){"/usr", NULL}, err) < 0 ||
        common_prepare(err) < 0)
        return err->code;
    for (enum isolation isolation = ISOLATION_CONTAINER; isolation < ISOLATION_COUNT; isolation++)
        if (tiers[isolation] && tiers[isolation]->prepare(worker->site, can_save(worker, isolation), err) < 0)
            return err->code;
    return 0;
}

void worker_run(const struct site *site, enum warden_lane lane, int lane_fd,
                const struct api_handover *abilities)
{
    struct worker worker = {site, lane_fd, getppid(), abilities, lane == WARDEN_LANE_HEAVY};
    struct warden_request request;
    struct error err;

    /* Sandboxes are our children, and any worker may end one. The kernel reaps them. A restored one is
     * nobody's. */
    signal(SIGCHLD, lane == WARDEN_LANE_HEAVY ? SIG_DFL : SIG_IGN);
    if (prepare(&worker, &err) < 0) {
        log_error("%s", err.message);
        _exit(EXIT_FAILURE);
    }
    for (int api_fd; message_receive(lane_fd, &request, sizeof request, &api_fd, 1) == 0;) {
        serve(&worker, &request, api_fd);
        child_follow_parent(worker.supervisor);
    }
    _exit(EXIT_SUCCESS);
}
