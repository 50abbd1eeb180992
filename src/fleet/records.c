#include "fleet/records.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "kube/watch.h"
#include "wire/dialer.h"
#include "wire/message.h"
#include "wire/sha256.h"

#define RECORD_VERSION 1
#define RESOURCE "records"
#define PROGRESS_ID "(progress)"
#define ECHO_MS 10000
#define CATCH_UP_MS 2000
#define KINDS_MAX 16

static struct kube_watch watch;
static struct socket *dialer;
/* By the Record's name: its spec, with its `revision`. */
static json_t *known;
static int64_t newest;
static bool has_records;
static struct follower {
    const char *kind;
    fleet_apply *apply;
} followers[KINDS_MAX];
static size_t follower_count;

static int ask_dialer(uint32_t pod, struct buffer *ret_token, struct error *err)
{
    static struct lock asking = LOCK_INIT(asking);
    _auto_lock_ struct lock *turn = lock_take(&asking);
    int fds[DIALED_COUNT] = {[DIALED_SOCKET] = -1, [DIALED_TOKEN] = -1};
    int r = message_send(dialer->fd, &pod, sizeof pod, NULL, 0);

    if (r >= 0)
        while ((r = message_receive(dialer->fd, err, sizeof *err, fds, DIALED_COUNT)) == -EAGAIN)
            waiters_wait_always(&dialer->readable);
    if (r < 0)
        return error_system(err, r, "ask the dialer");

    _auto_close_ int connection = fds[DIALED_SOCKET], token = fds[DIALED_TOKEN];
    if (err->code < 0)
        return err->code;
    r = fd_read_all(token, MIB, ret_token);
    return r < 0 ? error_system(err, r, "read the token") : take_fd(&connection);
}

static int dial_kubernetes(const struct cluster_config *config, struct buffer *ret_token, struct error *err)
{
    return ask_dialer(0, ret_token, err);
}

int fleet_dial_pod(uint32_t address, struct error *err)
{
    _auto_buffer_ struct buffer nothing = {0};

    return ask_dialer(address, &nothing, err);
}

static void apply_to(const struct follower *follower, const json_t *spec, bool is_deleted)
{
    const char *id = json_get_text(spec, "id");
    _auto_json_ json_t *document = NULL;
    struct error err;

    if (!text_equal(follower->kind, json_get_text(spec, "kind")))
        return;
    if (json_get_integer(spec, "version") > RECORD_VERSION)
        log_error("the fleet's %s %s is from a newer hutch: upgrade this node", follower->kind, id);
    else if ((!is_deleted &&
              json_parse_long(cursor_of_string(json_get_text(spec, "document")), &document, &err) < 0) ||
             follower->apply(id, document, &err) < 0)
        log_error("cannot apply the fleet's %s %s: %s", follower->kind, id, err.message);
}

/* Not synced: what a power loss takes, the next list brings back. */
static void keep_copy(const char *name, json_t *copy)
{
    struct error err;

    if ((copy ? store_put_document(LEDGER_RECORDS, name, copy, false, &err)
              : store_delete_document(LEDGER_RECORDS, name, &err)) < 0)
        log_error("cannot keep a copy of the record %s: %s", name, err.message);
}

static void take(const char *name, json_t *spec, bool is_deleted)
{
    _auto_json_ json_t *held = json_incref(spec);

    for (size_t i = 0; i < follower_count; i++)
        apply_to(&followers[i], held, is_deleted);
    if (is_deleted)
        json_object_del(known, name);
    else
        json_object_set(known, name, held);
    keep_copy(name, is_deleted ? NULL : json_incref(held));
}

static int64_t revision_of(const char *name)
{
    return json_get_integer(json_object_get(known, name), "revision");
}

static void keep_progress(int64_t revision)
{
    keep_copy(PROGRESS_ID,
              json_pack("{sI sI}", "newest", (json_int_t)newest, "revision", (json_int_t)revision));
}

static void on_change(struct kube_watch *unused, json_t *record, bool is_deleted)
{
    json_t *spec = json_object_get(record, "spec");
    int64_t revision = kube_version(record);

    if ((!is_deleted && revision_of(kube_name(record)) == revision) ||
        json_object_set_new(spec, "revision", json_integer(revision)) < 0)
        return;
    take(kube_name(record), spec, is_deleted);
    if (watch.must_list)
        return;
    newest = revision;
    keep_progress(revision);
}

static void on_list(struct kube_watch *unused, json_t *names, int64_t revision)
{
    _auto_json_ json_t *before = json_copy(known);
    int64_t latest = 0;
    const char *name;
    json_t *spec;

    json_object_foreach (before, name, spec) {
        if (json_object_get(names, name))
            latest = MAX_OF(latest, revision_of(name));
        else
            take(name, spec, true);
    }
    /* No list shows a deletion's revision, so that is kept, unless etcd has been restored to before it. */
    newest = newest <= revision ? MAX_OF(newest, latest) : latest;
    has_records = true;
    keep_progress(revision);
}

int fleet_open(struct kube *kube, int dialer_fd, struct error *err)
{
    fd_set_nonblocking(dialer_fd);
    dialer = socket_new(dialer_fd);
    kube->dial = dial_kubernetes;
    watch = (struct kube_watch){
        .kube = kube, .path = kube_own_path(kube, RESOURCE, ""), .changed = on_change, .listed = on_list};
    waiters_init(&watch.progressed);
    waiters_init(&watch.hurried);
    known = json_object();
    if (store_read_documents(LEDGER_RECORDS, known, err) < 0)
        return err->code;
    newest = json_get_integer(json_object_get(known, PROGRESS_ID), "newest");
    watch.revision = MAX_OF(newest, json_get_integer(json_object_get(known, PROGRESS_ID), "revision"));
    has_records = json_object_del(known, PROGRESS_ID) == 0;
    return 0;
}

bool fleet_is_member(void)
{
    return known;
}

void fleet_follow(const char *kind, fleet_apply *apply)
{
    const char *name;
    json_t *spec;

    if (follower_count == KINDS_MAX)
        abort();

    struct follower *follower = &followers[follower_count++];
    *follower = (struct follower){kind, apply};
    json_object_foreach (known, name, spec)
        apply_to(follower, spec, false);
}

int fleet_load(const char *kind, enum ledger ledger, const char *prefix, fleet_apply *apply,
               struct error *err)
{
    _auto_json_ json_t *documents = json_object();
    json_t *document;
    const char *id;

    fleet_follow(kind, apply);
    if (!fleet_is_member() && store_read_documents(ledger, documents, err) < 0)
        return err->code;
    json_object_foreach (documents, id, document)
        if (text_after(id, prefix) && apply(id, document, err) < 0)
            return err->code;
    return 0;
}

void fleet_start(void)
{
    if (fleet_is_member())
        kube_watch_start(&watch);
}

/* An id may hold what a name in Kubernetes may not. */
static char *record_name(const char *kind, const char *id)
{
    char digest[SHA256_HEX_SIZE];

    return xasprintf("%s-%.32s", kind, sha256_hex(cursor_of_string(id), digest));
}

/* `outcome` is that of the write. Ours, or that of whoever came first, comes back through the watch. */
static int await_echo(const char *kind, const char *name, int64_t replaced, int64_t written, int outcome,
                      struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(ECHO_MS);
    bool has_lost = outcome == -EEXIST || (outcome == -ENOENT && replaced);
    int r = 0;

    if (outcome < 0 && !has_lost) {
        error_prepend(err, "cannot change the fleet's %s", kind);
        return err->code = outcome == -ENOENT ? -EIO : outcome;
    }
    while (r == 0 && (written ? watch.revision < written
                              : revision_of(name) == replaced || watch.must_list || watch.revision < newest))
        r = kube_watch_await(&watch);
    if (has_lost)
        return error_set(err, -ESTALE, "the %s was changed by another call meanwhile: try again", kind);
    return r == 0 ? 0
                  : error_set(err, -EINPROGRESS, "the %s is stored, but Kubernetes has not passed it on yet",
                              kind);
}

int fleet_put(const char *kind, const char *id, json_t *document, struct error *err)
{
    _auto_free_ char *name = record_name(kind, id);
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *record = NULL;
    int64_t replaced = revision_of(name);

    json_write(&text, document);
    json_decref(document);

    int r = kube_own_put(watch.kube, "Record", RESOURCE, name, replaced,
                         json_pack("{si ss ss ss}", "version", RECORD_VERSION, "kind", kind, "id", id,
                                   "document", buffer_text(&text)),
                         &record, err);
    return await_echo(kind, name, replaced, kube_version(record), r, err);
}

int fleet_delete(const char *kind, const char *id, struct error *err)
{
    _auto_free_ char *name = record_name(kind, id);
    int64_t replaced = revision_of(name);

    return replaced ? await_echo(kind, name, replaced, 0,
                                 kube_own_delete(watch.kube, RESOURCE, name, replaced, err), err)
                    : 0;
}

int fleet_commit(const char *kind, enum ledger ledger, const char *id, json_t *document, fleet_apply *apply,
                 struct error *err)
{
    if (fleet_is_member())
        return document ? fleet_put(kind, id, document, err) : fleet_delete(kind, id, err);

    _auto_json_ json_t *held = json_incref(document);
    return (document ? store_put_document(ledger, id, document, true, err)
                     : store_delete_document(ledger, id, err))
               ?: apply(id, held, err);
}

bool fleet_has_records(void)
{
    return has_records;
}

int64_t fleet_newest(void)
{
    return newest;
}

bool fleet_has_applied(int64_t revision)
{
    return watch.revision >= revision;
}

int fleet_catch_up(int64_t revision, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CATCH_UP_MS);

    while (!has_records || !fleet_has_applied(revision))
        if (kube_watch_await(&watch) < 0)
            return error_set(err, -EINPROGRESS,
                             "node %s does not have the fleet's latest keys and rules yet%s%.300s",
                             watch.kube->config->node, watch.trouble.code ? ", since " : "",
                             watch.trouble.code ? watch.trouble.message : "");
    return 0;
}
