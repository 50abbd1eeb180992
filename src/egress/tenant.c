#include "egress/tenant.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/connection.h"
#include "egress/dns_server.h"
#include "egress/report.h"

#include <event2/event.h>

#define BUCKETS 1024
#define SMALL_SHARE 8

static struct list buckets[BUCKETS];

struct tenant *tenant_find(struct egress *egress, const char *id, bool make)
{
    struct list *bucket = &buckets[text_hash(id) % BUCKETS];

    if (!bucket->next)
        list_init(bucket);
    list_for_each (struct tenant, tenant, bucket, in_bucket)
        if (text_equal(tenant->id, id))
            return tenant;
    if (!make)
        return NULL;

    struct tenant *tenant = xmalloc(sizeof *tenant);
    *tenant = (struct tenant){.references = 1, .egress = egress, .capture = CAPTURE_NONE};
    text_copy(tenant->id, sizeof tenant->id, id);
    list_init(&tenant->connections);
    list_append(bucket, &tenant->in_bucket);
    egress->tenant_count++;
    return tenant;
}

struct tenant *tenant_ref(struct tenant *tenant)
{
    tenant->references++;
    return tenant;
}

static void forget_policy(struct tenant *tenant)
{
    policy_free(&tenant->policy);
    secrets_free(&tenant->secrets);
    canaries_free(&tenant->canaries);
    buffer_wipe(&tenant->proxy_password);
    tls_context_free(&tenant->proxy_roots);
}

void tenant_unref(struct tenant **pointer)
{
    struct tenant *tenant = take_pointer(pointer);

    if (!tenant || --tenant->references > 0)
        return;
    stand_ins_free(&tenant->stand_ins);
    json_decref(tenant->unreported);
    json_decref(tenant->tripwires);
    if (tenant->report_timer)
        event_free(tenant->report_timer);
    free(tenant);
}

static int prepare_proxy(struct tenant *tenant, const char *team, struct error *err)
{
    const struct own_proxy *proxy = &tenant->policy.proxy;
    char address[AUTHORITY_SIZE];

    if (proxy->roots && *proxy->roots &&
        tls_context_for_roots(cursor_of_string(proxy->roots), "egressProxy.tls.caCert", &tenant->proxy_roots,
                              err) < 0)
        return err->code;
    if (!proxy->sealed_password)
        return 0;

    _auto_json_ json_t *terms = terms_of_proxy_password(team, address_format(&proxy->address, address));
    return unseal(&tenant->egress->handover->private_key, terms, proxy->sealed_password,
                  &tenant->proxy_password, err);
}

static int read_message(struct tenant *tenant, json_t *message, struct error *err)
{
    const struct traffic_limits *most = &tenant->egress->handover->config.egress.limits;
    json_int_t connections, dns_rate, most_sent, sent;
    const char *team, *fallback = NULL, *role = NULL;
    json_t *network, *secrets;
    int allow_internet;

    if (json_unpack(message, "{ss so sb s?s so s[III] sI s?s}", "team", &team, "network", &network,
                    "allow_internet", &allow_internet, "fallback", &fallback, "secrets", &secrets, "limits",
                    &connections, &dns_rate, &most_sent, "sent", &sent, "role", &role) < 0)
        return error_set(err, -EBADMSG, "its description is damaged");
    text_copy(tenant->team, sizeof tenant->team, team);
    tenant->limits = (struct traffic_limits){MIN_OF((uint64_t)connections, most->connections),
                                             MIN_OF((uint64_t)dns_rate, most->dns_rate),
                                             MIN_OF((uint64_t)most_sent, most->sent)};
    tenant->sent = MAX_OF(tenant->sent, (uint64_t)sent);
    tenant->sent_reported = MAX_OF(tenant->sent_reported, (uint64_t)sent);
    secrets_read(secrets, team, &tenant->egress->handover->private_key, &tenant->secrets);
    tenant->is_stopped |= json_is_true(json_object_get(message, "stopped"));
    canaries_read(json_object_get(message, "canaries"), &tenant->canaries);
    return policy_read(&tenant->egress->bounds, network, allow_internet, fallback, &tenant->policy, err)
     ?: rulebook_read(json_get_text(message, "rules"), tenant->egress->handover->config.egress.presets, &tenant->policy.rulebook, err)
               ?: policy_take_role(&tenant->policy, role, err) ?: prepare_proxy(tenant, team, err);
}

static json_t *proxy_address(const struct policy *policy)
{
    return json_object_get(json_object_get(policy->network, "egressProxy"), "address") ?: json_null();
}

void tenant_update(struct tenant *tenant, json_t *message)
{
    _auto_json_ json_t *proxy_before = json_incref(proxy_address(&tenant->policy));
    struct error err;

    forget_policy(tenant);
    if (read_message(tenant, message, &err) < 0) {
        log_error("sandbox %s has no network until its policy is updated: %s", tenant->id, err.message);
        forget_policy(tenant);
    }
    connections_judge_again(tenant, !json_equal(proxy_before, proxy_address(&tenant->policy)));
}

static void stop_capture(struct tenant *tenant)
{
    for (size_t i = 0; i < ARRAY_SIZE(tenant->arrivals); i++)
        if (tenant->arrivals[i])
            event_free(take_pointer(&tenant->arrivals[i]));
    capture_close(&tenant->capture);
}

/* One arrival in each round of the loop, so that a flood waits in its own socket. No fiber idles here. */
static void on_arrival(evutil_socket_t fd, short what, void *argument)
{
    struct tenant *tenant = argument;

    if (fd == tenant->capture.fds[CAPTURE_TCP])
        connection_accept(tenant);
    else
        dns_take_datagram(tenant);
}

void tenant_capture(struct tenant *tenant, struct capture *capture)
{
    stop_capture(tenant);
    tenant->capture = capture_take(capture);
    if (tenant->capture.fds[CAPTURE_FD_COUNT - 1] < 0) {
        log_error(
            "sandbox %s has no network, since egress is out of descriptors: raise the limit of open files",
            tenant->id);
        stop_capture(tenant);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(tenant->arrivals); i++) {
        tenant->arrivals[i] =
            event_new(fiber_events(), tenant->capture.fds[i], EV_READ | EV_PERSIST, on_arrival, tenant);
        if (!tenant->arrivals[i] || event_add(tenant->arrivals[i], NULL) < 0)
            abort();
    }
}

void tenant_drop(struct tenant *tenant)
{
    report_flush(tenant);
    tenant->is_gone = true;
    stop_capture(tenant);
    forget_policy(tenant);
    connections_cut_all(tenant);
    list_remove(&tenant->in_bucket);
    tenant->egress->tenant_count--;
    tenant_unref(&tenant);
}

enum cause tenant_judge(const struct tenant *tenant, const struct attempt *attempt, const struct ip *resolved,
                        bool is_approved)
{
    if (tenant->is_stopped)
        return CAUSE_RULE;
    return (is_approved ? policy_judge_approved : policy_judge)(&tenant->egress->bounds, &tenant->policy,
                                                                attempt, resolved);
}

struct rulebooks tenant_rulebooks(const struct tenant *tenant)
{
    return policy_rulebooks(&tenant->egress->bounds, &tenant->policy);
}

bool egress_uses_proxy_for(const struct egress *egress, const struct attempt *attempt)
{
    return *egress->handover->config.egress.upstream_proxy.address.host &&
           !hosts_match(&egress->bounds.no_proxy, attempt);
}

bool tenant_uses_proxy_for(const struct tenant *tenant, const struct attempt *attempt)
{
    return *tenant->policy.proxy.address.host || egress_uses_proxy_for(tenant->egress, attempt);
}

bool share_has_room(size_t held, size_t held_by_all, size_t capacity)
{
    return held_by_all < (held < SMALL_SHARE ? capacity : capacity / 4 * 3);
}
