#include "sandbox/sandbox.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/network.h"

#include <event2/event.h>

#define BUCKETS 1024

/* templates/base/furnish writes both files. These programs bring roots of their own, and ignore the system's.
 */
#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"
static const char *const trust_envs[] = {"SSL_CERT_FILE=" SYSTEM_ROOTS, "REQUESTS_CA_BUNDLE=" SYSTEM_ROOTS,
                                         "PIP_CERT=" SYSTEM_ROOTS,
                                         "NODE_EXTRA_CA_CERTS=/usr/local/share/ca-certificates/hutch.crt"};

static const char *const state_names[] = {"starting", "running",    "frozen", "stopped",
                                          "stranded", "hibernated", "waking", "gone"};

const struct api_handover *this_server;
struct list sandboxes = LIST_INIT(sandboxes);
static struct list buckets[BUCKETS];
static size_t count;

int check_memory_can_be_saved(enum isolation isolation, struct error *err)
{
    const struct error *refusal = &this_server->tiers[isolation].memory_refusal;

    if (refusal->code == 0)
        return 0;
    return error_set(
        err, -ENOSYS,
        "this server cannot save or restore memory, only files, with memory set to false: %.400s",
        refusal->message);
}

struct sandbox *sandbox_new(const char *team, const struct sandbox_template *from, enum isolation isolation,
                            struct sandbox_options *options)
{
    struct sandbox *sandbox = xmalloc(sizeof *sandbox);

    *sandbox = (struct sandbox){.references = 1, .from = from, .isolation = isolation, .options = *options};
    *options = (struct sandbox_options){0};
    text_copy(sandbox->team, sizeof sandbox->team, team);
    random_name(sandbox->id, sizeof sandbox->id);
    text_copy(sandbox->body, sizeof sandbox->body, sandbox->id);
    random_hex(sandbox->access_token, sizeof sandbox->access_token);
    random_hex(sandbox->traffic_token, sizeof sandbox->traffic_token);
    sandbox->started_at_ms = clock_unix_ms();
    sandbox->end_at_ms = sandbox->started_at_ms + sandbox->options.timeout_ms;
    waiters_init(&sandbox->turn.released);
    return sandbox;
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(struct sandbox **pointer)
{
    struct sandbox *sandbox = take_pointer(pointer);

    if (!sandbox || --sandbox->references > 0)
        return;
    channel_free(&sandbox->channel);
    if (sandbox->deadline)
        event_free(sandbox->deadline);
    if (sandbox->metrics.timer)
        event_free(sandbox->metrics.timer);
    free(sandbox->metrics.samples);
    json_decref(sandbox->recent_denials);
    options_free(&sandbox->options);
    free(sandbox);
}

static struct list *bucket_of(const char *id)
{
    struct list *bucket = &buckets[text_hash(id) % BUCKETS];

    if (!bucket->next)
        list_init(bucket);
    return bucket;
}

static int64_t started_at(const struct list *link)
{
    return container_of(link, struct sandbox, by_age)->started_at_ms;
}

void registry_add(struct sandbox *sandbox)
{
    struct list *later = &sandboxes;

    while (later->previous != &sandboxes && started_at(later->previous) >= sandbox->started_at_ms)
        later = later->previous;
    for (; later != &sandboxes && started_at(later) == sandbox->started_at_ms; later = later->next)
        sandbox->started_at_ms++;
    list_append(later, &sandbox_ref(sandbox)->by_age);
    list_append(bucket_of(sandbox->id), &sandbox->in_bucket);
    count++;
}

void registry_remove(struct sandbox *sandbox)
{
    list_remove(&sandbox->by_age);
    list_remove(&sandbox->in_bucket);
    count--;
    sandbox_unref(&sandbox);
}

size_t registry_count(void)
{
    return count;
}

struct sandbox *registry_find_even_starting(const char *id)
{
    struct list *bucket = bucket_of(id);

    list_for_each (struct sandbox, sandbox, bucket, in_bucket)
        if (text_equal(sandbox->id, id))
            return sandbox_ref(sandbox);
    return NULL;
}

struct sandbox *registry_find(const char *id)
{
    struct sandbox *sandbox = registry_find_even_starting(id);

    if (sandbox && sandbox->state == SANDBOX_STARTING)
        sandbox_unref(&sandbox);
    return sandbox;
}

void registry_list_ids(struct buffer *out)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        buffer_add_string(out, sandbox->id);
}

bool sandbox_has_kept_memory(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_FROZEN || sandbox->state == SANDBOX_HIBERNATED ||
           sandbox->state == SANDBOX_WAKING;
}

bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return sandbox_has_kept_memory(sandbox) || sandbox->state == SANDBOX_STOPPED ||
           sandbox->state == SANDBOX_STRANDED;
}

struct channel *sandbox_channel(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING && !sandbox->lost_because ? sandbox->channel : NULL;
}

void sandbox_add_envs(const struct sandbox *sandbox, struct buffer *out)
{
    const char *name;
    json_t *value;

    buffer_printf(out, "E2B_SANDBOX=true%cE2B_SANDBOX_ID=%s%cE2B_TEMPLATE_ID=%s%cHUTCH_ISOLATION=%s%c", 0,
                  sandbox->id, 0, sandbox->from->id, 0, isolation_name(sandbox->isolation), 0);
    for (const char *const *variable = sandbox->from->envs; *variable; variable++)
        buffer_add_string(out, *variable);
    for (size_t i = 0; i < ARRAY_SIZE(trust_envs); i++)
        buffer_add_string(out, trust_envs[i]);
    network_add_placeholders(&sandbox->options, out);
    json_object_foreach (sandbox->options.envs, name, value) {
        buffer_printf(out, "%s=", name);
        text_add_unicode_as_bytes(out, cursor_of_string(json_string_value(value)));
        buffer_add_u8(out, 0);
    }
}

const char *sandbox_state_name(enum sandbox_state state)
{
    return state_names[state];
}

bool sandbox_state_parse(const char *name, enum sandbox_state *ret)
{
    for (size_t i = 0; i < ARRAY_SIZE(state_names); i++) {
        if (text_equal(name, state_names[i])) {
            *ret = (enum sandbox_state)i;
            return true;
        }
    }
    return false;
}
