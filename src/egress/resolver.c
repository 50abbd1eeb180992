#include "egress/resolver.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"

#define CARES_NO_DEPRECATED /* Debian 12's has only the older calls. */
#include <ares.h>
#include <arpa/nameser.h>
#include <event2/event.h>

#define CACHE_SIZE 1024
#define KEPT_LEAST_S 1
#define KEPT_MOST_S 30
#define TRY_MS 1500
#define TRIES 2

/* c-ares, the cache and each fiber that waits hold a reference. */
struct lookup {
    unsigned references;
    int status;
    bool done;
    struct waiters finished;
    int64_t stale_at_ms;
    struct addresses addresses;
    struct buffer reply;
    char name[HOST_SIZE];
};

struct watch {
    struct list link;
    struct event *event;
};

static ares_channel channel;
static struct event *timer;
static struct list watches = LIST_INIT(watches);
static struct lookup *cache[CACHE_SIZE];

static void plan_timeout(void)
{
    struct timeval storage, *next = ares_timeout(channel, NULL, &storage);

    if (next)
        evtimer_add(timer, next);
}

static void on_event(evutil_socket_t fd, short what, void *unused)
{
    ares_process_fd(channel, what & EV_READ ? fd : ARES_SOCKET_BAD, what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    plan_timeout();
}

static void on_socket_state(void *unused, ares_socket_t fd, int readable, int writable)
{
    list_for_each (struct watch, watch, &watches, link) {
        if (event_get_fd(watch->event) == fd) {
            list_remove(&watch->link);
            event_free(watch->event);
            free(watch);
        }
    }
    if (!readable && !writable)
        return;

    struct watch *watch = xmalloc(sizeof *watch);
    short what = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    if (!(watch->event = event_new(fiber_events(), fd, what, on_event, NULL)) ||
        event_add(watch->event, NULL) < 0)
        abort();
    list_append(&watches, &watch->link);
}

int resolver_open(const struct resolvers *servers, struct error *err)
{
    /* With a search domain, an allowed name would send others to the resolver. */
    struct ares_options options = {.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                                   .timeout = TRY_MS,
                                   .tries = TRIES,
                                   .lookups = servers->count > 0 ? "b" : "fb",
                                   .sock_state_cb = on_socket_state};
    _auto_buffer_ struct buffer list = {0};
    char text[AUTHORITY_SIZE];

    for (size_t i = 0; i < servers->count; i++)
        buffer_printf(&list, "%s%s", i > 0 ? "," : "", address_format(&servers->servers[i], text));

    int status = ares_library_init(ARES_LIB_INIT_ALL)
                     ?: ares_init_options(&channel, &options,
                                          ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                              ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB);
    if (status == ARES_SUCCESS && list.size > 0)
        status = ares_set_servers_ports_csv(channel, buffer_text(&list));
    if (status != ARES_SUCCESS)
        return error_set(err, -EIO, "cannot set up DNS (%s): check /etc/resolv.conf and egress.resolver",
                         ares_strerror(status));
    if (!(timer = evtimer_new(fiber_events(), on_event, NULL)))
        abort();
    return 0;
}

static struct lookup *lookup_new(const char *name)
{
    struct lookup *lookup = xcalloc(1, sizeof *lookup);

    lookup->references = 2;
    waiters_init(&lookup->finished);
    text_copy(lookup->name, sizeof lookup->name, name);
    return lookup;
}

static void lookup_unref(struct lookup **pointer)
{
    struct lookup *lookup = take_pointer(pointer);

    if (!lookup || --lookup->references > 0)
        return;
    buffer_free(&lookup->reply);
    free(lookup);
}

static void finish(struct lookup *lookup, int status, int kept_s)
{
    lookup->status = status;
    lookup->done = true;
    lookup->stale_at_ms = clock_monotonic_ms() + 1000LL * MAX_OF(kept_s, KEPT_LEAST_S);
    waiters_wake(&lookup->finished);
    lookup_unref(&lookup);
}

static void on_addresses(void *argument, int status, int timeouts, struct ares_addrinfo *found)
{
    static const int families[] = {AF_INET, AF_INET6};
    struct addresses *addresses = &((struct lookup *)argument)->addresses;
    int kept_s = status == ARES_SUCCESS ? KEPT_MOST_S : 0;

    for (size_t i = 0; found && i < ARRAY_SIZE(families); i++) {
        size_t end = addresses->count + ADDRESSES_MAX / 2;

        for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next) {
            if (node->ai_family == families[i] && addresses->count < end) {
                ip_from_sockaddr(node->ai_addr, &addresses->ips[addresses->count++]);
                kept_s = MIN_OF(kept_s, node->ai_ttl);
            }
        }
    }
    if (found)
        ares_freeaddrinfo(found);
    finish(argument, status == ARES_SUCCESS && addresses->count == 0 ? ARES_ENODATA : status, kept_s);
}

static void on_reply(void *argument, int status, int timeouts, unsigned char *reply, int size)
{
    if (reply && size > 0) {
        buffer_add(&((struct lookup *)argument)->reply, reply, (size_t)size);
        status = ARES_SUCCESS;
    }
    finish(argument, status, 0);
}

static int await(struct lookup *lookup, struct error *err)
{
    int r = 0;

    plan_timeout();
    while (!lookup->done && r == 0)
        r = waiters_wait(&lookup->finished);
    if (r < 0)
        return error_system(err, r, "resolve %s", lookup->name);
    if (lookup->status == ARES_ENOTFOUND || lookup->status == ARES_ENODATA)
        return error_set(err, -ENOENT, "the name %s has no address", lookup->name);
    if (lookup->status != ARES_SUCCESS)
        return error_set(err, -EIO, "cannot resolve %s (%s): check the server's egress.resolver",
                         lookup->name, ares_strerror(lookup->status));
    return 0;
}

int resolver_find(const char *name, bool is_optional, struct addresses *ret, struct error *err)
{
    static const struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    struct lookup **slot = &cache[text_hash(name) % CACHE_SIZE];

    /* With egress.resolver, /etc/hosts is not read, and no server need know this name. */
    if (text_equal(name, "localhost")) {
        *ret = (struct addresses){.count = 2};
        ip_parse("127.0.0.1", &ret->ips[0]);
        ip_parse("::1", &ret->ips[1]);
        return 0;
    }
    if (!*slot || !text_equal((*slot)->name, name) ||
        ((*slot)->done &&
         clock_monotonic_ms() >=
             (*slot)->stale_at_ms +
                 (is_optional && (*slot)->status == ARES_ETIMEOUT ? KEPT_MOST_S * 1000LL : 0))) {
        lookup_unref(slot);
        *slot = lookup_new(name);
        ares_getaddrinfo(channel, name, NULL, &hints, on_addresses, *slot);
    }

    _auto_(lookup_unref) struct lookup *lookup = *slot;
    lookup->references++;

    int r = await(lookup, err);
    if (r == 0)
        *ret = lookup->addresses;
    return r;
}

int resolver_ask(const char *name, uint16_t type, struct buffer *ret, struct error *err)
{
    _auto_(lookup_unref) struct lookup *lookup = lookup_new(name);

    ares_query(channel, name, ns_c_in, type, on_reply, lookup);

    int r = await(lookup, err);
    if (r == 0)
        buffer_add_cursor(ret, buffer_cursor(&lookup->reply));
    return r;
}
