/* What a client orders: a sandbox with all its options, and the steps of a build. Nothing is made. */
#include "fuzz.h"

#include "api/e2b/create_options.h"
#include "egress/policy.h"
#include "sandbox/network.h"
#include "sandbox/shares.h"
#include "sandbox/volumes.h"
#include "template/catalog.h"
#include "template/recipes.h"

#include "template/plan_e2b.c" /* NOLINT(bugprone-suspicious-include): for its readers of steps. */

#define AN_ID "abcdefghijklmnopqrstuvwxyz"

/* The linker puts these in place of the server's own, so every template, volume and offer is there. */
__typeof__(recipe_await) __wrap_recipe_await;
__typeof__(catalog_resolve) __wrap_catalog_resolve;
__typeof__(volume_find) __wrap_volume_find;
__typeof__(share_take) __wrap_share_take;

int __wrap_recipe_await(const char *team, const char *name, struct error *err)
{
    return 0;
}

int __wrap_catalog_resolve(const char *team, const char *text, struct sandbox_template **ret,
                           struct error *err)
{
    static struct sandbox_template base = {.references = 1, .id = BASE_TEMPLATE};

    *ret = template_ref(&base);
    return 0;
}

struct volume *__wrap_volume_find(const char *team, const char *name)
{
    static struct volume volume = {.references = 1, .id = AN_ID, .name = "cache"};

    volume.references++;
    return &volume;
}

static void require_mount_path(const char *path)
{
    _auto_free_ char *closed = xasprintf("%s/", path);

    require(*path == '/' && strlen(path) < ATTACHMENT_PATH_SIZE && !strchr(path, ':'));
    require(!strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../"));
}

int __wrap_share_take(struct sandbox_options *options, struct sandbox_template *from, const char *id,
                      const char *path, struct error *err)
{
    require(id_is_valid(id, SANDBOX_ID_SIZE));
    require_mount_path(path);
    return 0;
}

/* It has the container, gvisor and pod tiers, and takes none weaker than the last. */
static const struct api_handover *the_server(void)
{
    static const char *const settings[] = {"isolation.default=gvisor", "isolation.minimum=pod",
                                           "pod.runtime_classes=none,kata",
                                           "pod.max_resources=a.example/gpu=2"};
    static struct api_handover server = {.tiers[ISOLATION_MICROVM].refusal = {-ENOSYS, "no KVM"}};
    struct error err;

    if (this_server)
        return this_server;
    config_init(&server.config);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        require(config_assign(&server.config, settings[i], &err) == 0);
    require(config_finish(&server.config, &err) == 0);
    require(bounds_init((struct bounds *)network_bounds(), &server.config, &err) == 0);
    require(seal_key_public(&(struct seal_key){{1}}, &server.seal_key, &err) == 0);
    return this_server = &server;
}

static void require_within_ceilings(const struct sandbox_options *options, const struct config *config)
{
    const struct limits *has = &options->limits, *most = &config->ceilings;

    require(has->millicpus >= LEAST_MILLICPUS && has->millicpus <= most->millicpus);
    require(has->memory >= LEAST_MEMORY && has->memory <= most->memory);
    require(has->disk >= LEAST_DISK && has->disk <= most->disk);
    require(has->pids >= LEAST_PIDS && has->pids <= most->pids);
    require(options->traffic.connections <= config->egress.limits.connections);
    require(options->traffic.sent <= config->egress.limits.sent);
    require(options->checkpoints <= config->max_checkpoints);
    require(options->timeout_ms >= 0 && (uint64_t)options->timeout_ms <= config->max_timeout_ms);
}

static void require_storable(const struct sandbox_options *options)
{
    _auto_(options_free) struct sandbox_options again = {0};
    _auto_buffer_ struct buffer once = {0}, twice = {0};
    struct error err;

    require(!json_object_get(json_object_get(options->network, "egressProxy"), "password"));
    options_encode(options, &once);
    require(options_decode(buffer_text(&once), &again, &err) == 0);
    options_encode(&again, &twice);
    require(same_bytes(buffer_cursor(&once), buffer_cursor(&twice)));
}

static void read_create(void *argument)
{
    struct cursor *input = argument;
    _auto_(request_free) struct request request = {.server = the_server(), .team = "team"};
    _auto_(create_order_free) struct create_order order = {0};
    struct error err = {0};

    if (!accepted(request_parse_json(&request, *input, &err)
                      ?: create_order_parse(&request, 300, &order, &err),
                  &err)) {
        input->size = 0;
        return;
    }

    /* A tier that was asked for is given, or refused. */
    const char *tier = json_get_text(order.options.metadata, "hutch.isolation");
    require(order.isolation == (strcasecmp(tier, "pod") == 0 ? ISOLATION_POD : ISOLATION_GVISOR));
    require(!*tier || strcasecmp(tier, "auto") == 0 ||
            strcasecmp(tier, isolation_name(order.isolation)) == 0);
    require_within_ceilings(&order.options, &request.server->config);
    require(json_array_size(order.options.volumes) <= ATTACHMENTS_MAX);
    for (size_t i = 0; i < json_array_size(order.options.volumes); i++)
        require_mount_path(json_get_text(json_array_get(order.options.volumes, i), "path"));
    require_storable(&order.options);
}

static bool run_create(struct cursor input)
{
    fiber_run(read_create, &input);
    return input.size > 0;
}

static void sow_create(void)
{
    sow_json(
        "{'templateID':'base','timeout':60.0,'envVars':{'A':'b'},'secure':true,'cpuCount':1,'mcp':null,"
        "'autoPause':true,'autoResume':{'enabled':true},'pausedRetentionSeconds':9,'metadata':{"
        "'hutch.memory_mb':'512','hutch.disk_mb':'100','hutch.pids':'64','hutch.checkpoints':'3',"
        "'hutch.egress':'@github,a.example','hutch.egress_sent_mb':'5','hutch.rules':'ask write /etc/*'}}");
    sow_json("{'templateID':'t:v1','volumeMounts':[{'name':'v','path':'/data/'},{'name':'w','path':'/b'}],"
             "'metadata':{'hutch.isolation':'gVisor','hutch.shares':'" AN_ID ":/workspace\\n'}}");
    sow_json("{'templateID':'base','allow_internet_access':false,'network':{'allowOut':['a.example'],"
             "'denyOut':['0.0.0.0/0'],'httpsPorts':[8443],'maskRequestHost':'localhost:${PORT}',"
             "'rules':{'A.example':[{'transform':{'headers':{'X-A':'b'}}}]},"
             "'egressProxy':{'address':'p.example:1080','username':'u','password':'p'}}}");
    sow_json("{'templateID':'base','metadata':{'hutch.isolation':'pod','hutch.cpus':'0.5',"
             "'hutch.runtime_class':'kata','hutch.resources':'a.example/gpu = 1,'}}");
}

/* A step that passed the check is read much later, where only a variable may still fail. */
static bool run_steps(struct cursor input)
{
    _auto_json_ json_t *steps = NULL, *details = json_pack("{s{}}", "env");
    struct error err = {0};
    json_t *step;
    size_t i;

    if (!accepted(json_parse(input, &steps, &err) ?: e2b_steps_check(steps, &err), &err))
        return false;
    json_array_foreach (steps, i, step) {
        _auto_json_ json_t *action = NULL;

        if (!accepted(type_of(step)->read(step, details, &action, &err), &err))
            return false;
        require_sound_json(action);
        require(!json_object_get(details, "workdir") || *json_get_text(details, "workdir") == '/');
    }
    return json_array_size(steps) > 0;
}

static void sow_steps(void)
{
    sow_json("[{'type':'ENV','args':['A','${PATH}:/b','C','${D:-$A}']},{'type':'WORKDIR','args':['app']},"
             "{'type':'USER','args':['u','true']},{'type':'run','args':['ls','root']},"
             "{'type':'COPY','args':['src/*.c','.','u','0644'],'filesHash':'ab'}]");
}

FUZZ_TARGET(orders, 1500, {'c', run_create, sow_create}, {'s', run_steps, sow_steps})
