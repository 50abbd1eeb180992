#include "sandbox/sandbox.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/ids.h"
#include "sandbox/network.h"
#include "sandbox/oversight.h"

#include <event2/event.h>

#define BUCKETS 1024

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

struct sandbox *sandbox_new(const char *team, struct sandbox_template *from, enum isolation isolation,
                            struct sandbox_options *options)
{
    struct sandbox *sandbox = xmalloc(sizeof *sandbox);

    *sandbox = (struct sandbox){
        .references = 1, .from = template_ref(from), .isolation = isolation, .options = *options};
    *options = (struct sandbox_options){0};
    text_copy(sandbox->team, sizeof sandbox->team, team);
    random_name(sandbox->id, sizeof sandbox->id);
    id_add_mark(sandbox->id, this_server->config.cluster.node);
    text_copy(sandbox->body, sizeof sandbox->body, sandbox->id);
    random_hex(sandbox->access_token, sizeof sandbox->access_token);
    random_hex(sandbox->traffic_token, sizeof sandbox->traffic_token);
    sandbox->started_at_ms = clock_unix_ms();
    sandbox->end_at_ms = sandbox->started_at_ms + sandbox->options.timeout_ms;
    waiters_init(&sandbox->turn.released);
    return sandbox;
}

struct sandbox *sandbox_new_hidden(struct sandbox_template *from, enum isolation isolation,
                                   struct limits limits)
{
    const struct config *config = &this_server->config;
    struct sandbox_options options = {
        .limits = limits,
        .traffic = config->egress.limits,
        .metadata = json_pack("{ss}", "hutch.egress", config->builds.egress),
        .envs = json_object(),
        .network = json_object(),
        .allow_internet_access = json_null(),
        .volumes = json_array(),
        .timeout_ms = (int64_t)(config->builds.timeout_ms + config->builds.ready_timeout_ms)};

    return sandbox_new(HIDDEN_TEAM, from, isolation, &options);
}

bool sandbox_is_hidden(const struct sandbox *sandbox)
{
    return text_equal(sandbox->team, HIDDEN_TEAM);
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
    json_decref(sandbox->cpu_watch.busy_since);
    own_rules_free(sandbox);
    options_free(&sandbox->options);
    template_unref(&sandbox->from);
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
                  sandbox->id, 0, template_text(sandbox->from, "templateID"), 0,
                  isolation_name(sandbox->isolation), 0);
    oversight_add_canaries(sandbox, out);
    add_template_envs(json_object_get(sandbox->from->details, "env"), out);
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
