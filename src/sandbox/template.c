#include "sandbox/template.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/body.h"
#include "sandbox/furnish.h"
#include "store/documents.h"
#include "wire/sha256.h"

/* Every site has both files. These programs bring roots of their own, and ignore the system's. */
#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"
static const char *const trust_envs[] = {"SSL_CERT_FILE=" SYSTEM_ROOTS, "REQUESTS_CA_BUNDLE=" SYSTEM_ROOTS,
                                         "PIP_CERT=" SYSTEM_ROOTS,
                                         "NODE_EXTRA_CA_CERTS=/usr/local/share/ca-certificates/hutch.crt"};

struct list templates = LIST_INIT(templates);

static struct {
    unsigned pending;
    struct waiters finished;
    uint64_t count, size;
} deletions = {.finished = WAITERS_INIT(deletions.finished)};

struct sandbox_template *template_new(const char *id, struct sandbox_template *below, json_t *details)
{
    struct sandbox_template *self = xmalloc(sizeof *self);

    *self = (struct sandbox_template){.references = 1,
                                      .below = below ? template_ref(below) : NULL,
                                      .details = details,
                                      .furnishing = LOCK_INIT(self->furnishing),
                                      .warming = LOCK_INIT(self->warming),
                                      .pushing = LOCK_INIT(self->pushing)};
    text_copy(self->id, sizeof self->id, id);
    list_append(&templates, &self->link);
    return self;
}

static int make_folder(const char *id, const struct sandbox_template *below, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    struct warden_request request = warden_request_for(WARDEN_CREATE_TREE, id);

    text_copy(request.template_id, sizeof request.template_id, below ? below->id : "");
    warden_send(&call, request);
    return warden_wait(&call, err) < 0 ? warden_failed(err) : 0;
}

int template_make_folder(const struct sandbox_template *tree, struct error *err)
{
    return make_folder(tree->id, tree->below, err);
}

int template_new_tree(struct sandbox_template *below, struct sandbox_template **ret, struct error *err)
{
    char id[SANDBOX_ID_SIZE];

    random_name(id, sizeof id);
    if (make_folder(id, below, err) < 0)
        return err->code;
    *ret = template_new(id, below, json_object());
    (*ret)->is_tree = true;
    return 0;
}

int template_store(const struct sandbox_template *self, bool synced, struct error *err)
{
    return store_put_document(LEDGER_VERSIONS, self->id,
                              json_pack("{ss* sb sI ss sI sO}", "below", self->below ? self->below->id : NULL,
                                        "is_tree", self->is_tree, "size", (json_int_t)self->size, "cache_key",
                                        self->cache_key, "used_at_ms", (json_int_t)self->used_at_ms,
                                        "details", self->details),
                              synced, err);
}

int template_keep(struct sandbox_template *self, struct error *err)
{
    if (self->is_tree && warden_ask(WARDEN_SYNC_TREES, self->id, err) < 0)
        return warden_failed(err);
    return template_store(self, true, err);
}

struct sandbox_template *template_ref(struct sandbox_template *self)
{
    self->references++;
    return self;
}

/* The row goes first. Files that no row names are found at the next start. */
static void delete_template(void *argument)
{
    _auto_free_ struct sandbox_template *self = argument;
    struct error err;

    if (self->is_absent) {
        /* It has neither. */
    } else if (store_delete_document(LEDGER_VERSIONS, self->id, &err) < 0) {
        log_error("cannot delete a template: %s", err.message);
        /* Its row names that tree, so the next start needs it. */
        self->below = NULL;
    } else if (self->is_tree && template_tree_remove(self->id, &err) < 0) {
        log_error("cannot delete a template's files: %s", err.message);
    } else if (self->is_tree) {
        deletions.count++;
        deletions.size += self->size;
    }
    template_unref(&self->below);
    json_decref(self->details);
    deletions.pending--;
    waiters_wake(&deletions.finished);
}

void template_unref(struct sandbox_template **pointer)
{
    struct sandbox_template *self = take_pointer(pointer);

    if (!self || --self->references > 0)
        return;
    list_remove(&self->link);
    deletions.pending++;
    fiber_spawn(delete_template, self);
}

void templates_await_deletions(uint64_t *ret_count, uint64_t *ret_size)
{
    while (deletions.pending > 0)
        waiters_wait_always(&deletions.finished);
    *ret_count = deletions.count;
    *ret_size = deletions.size;
}

struct sandbox_template *template_by_id(const char *id)
{
    list_for_each (struct sandbox_template, self, &templates, link)
        if (text_equal(self->id, id) && !self->is_leftover)
            return template_ref(self);
    return NULL;
}

static int load(const char *id, json_t *document, struct error *err)
{
    const char *below_id = NULL, *cache_key;
    json_int_t size, used_at_ms;
    json_t *details;
    int is_tree;
    int r = json_unpack(document, "{s?s sb sI ss sI so}", "below", &below_id, "is_tree", &is_tree, "size",
                        &size, "cache_key", &cache_key, "used_at_ms", &used_at_ms, "details", &details);
    _auto_template_ struct sandbox_template *below = below_id ? template_by_id(below_id) : NULL;

    if (r < 0 || (below_id && !below) || (!is_tree && !below))
        return error_set(err, -EBADMSG, "the stored template %s is damaged", id);

    struct sandbox_template *self = template_new(id, below, json_incref(details));
    self->is_tree = is_tree;
    self->size = (uint64_t)size;
    self->used_at_ms = used_at_ms;
    if (text_copy(self->cache_key, sizeof self->cache_key, cache_key) && *cache_key)
        template_ref(self);
    return 0;
}

/* Trees that the warden has and no row names are loaded too, so that they go as any other does. */
int templates_open(struct error *err)
{
    _auto_json_ json_t *documents = json_object(), *trees = json_object();
    struct sandbox_template *base =
        template_new(BASE_TEMPLATE, NULL,
                     json_pack("{ss ss ss s{ss}}", "templateID", BASE_TEMPLATE, "name", BASE_TEMPLATE,
                               "fallback_user", "user", "env", "LANG", "C.UTF-8"));
    json_t *document;
    const char *id;

    /* The warden has made it, and it never goes. */
    base->is_tree = base->has_site = base->has_disk = true;
    base->size = this_server->base_size;
    template_ref(base);
    if (store_read_documents(LEDGER_VERSIONS, documents, err) < 0 ||
        warden_list(WARDEN_LIST_TREES, trees, err) < 0)
        return err->code;
    json_object_foreach (documents, id, document)
        if (load(id, document, err) < 0)
            return err->code;
    json_object_foreach (trees, id, document) {
        if (json_object_get(documents, id))
            continue;

        struct sandbox_template *tree = template_new(id, NULL, json_object());
        tree->is_tree = tree->is_leftover = true;
    }
    list_for_each (struct sandbox_template, self, &templates, link)
        self->is_held = true;
    return 0;
}

void templates_release(void)
{
    list_for_each (struct sandbox_template, self, &templates, link)
        if (self->is_held)
            template_unref(&(struct sandbox_template *){self});
}

struct sandbox_template *template_tree(struct sandbox_template *self)
{
    return self->is_tree ? self : self->below;
}

const char *template_text(const struct sandbox_template *self, const char *name)
{
    return json_get_text(self->details, name);
}

const char *template_user(const struct sandbox_template *self)
{
    const char *user = template_text(self, "user"), *fallback = template_text(self, "fallback_user");

    return *user ? user : *fallback ? fallback : "root";
}

static uint64_t own_limit(const struct sandbox_template *self, const char *name, uint64_t usual,
                          uint64_t most)
{
    uint64_t own = (uint64_t)json_get_integer(json_object_get(self->details, "limits"), name);

    return own ? MIN_OF(own, most) : usual;
}

struct limits template_limits(const struct sandbox_template *self)
{
    const struct limits *usual = &this_server->config.defaults, *most = &this_server->config.ceilings;

    return (struct limits){own_limit(self, "millicpus", usual->millicpus, most->millicpus),
                           own_limit(self, "memory", usual->memory, most->memory),
                           MAX_OF(own_limit(self, "disk", usual->disk, most->disk), usual->disk),
                           usual->pids};
}

void add_template_envs(json_t *envs, struct buffer *out)
{
    const char *name;
    json_t *value;

    for (size_t i = 0; i < ARRAY_SIZE(trust_envs); i++)
        buffer_add_string(out, trust_envs[i]);
    json_object_foreach (envs, name, value)
        buffer_printf_string(out, "%s=%s", name, json_string_value(value) ?: "");
}

const char *cache_key_of(json_t *parts, char ret[CACHE_KEY_SIZE])
{
    _auto_free_ char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);

    if (!text)
        abort();
    json_decref(parts);
    return sha256_hex(cursor_of_string(text), ret);
}
