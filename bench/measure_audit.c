/* Reading one sandbox's events from a long audit trail, in turns with another server that has a short one. */
#include "base/local_server.h"
#include "base/memory.h"
#include "bench.h"
#include "control.h"
#include "pace.h"
#include "trail.h"

#define WARM_UP_ROUNDS 5
#define BAR 2

struct side {
    struct client client;
    uint64_t events;
    struct samples samples;
};

static void side_free(struct side *side)
{
    client_close(&side->client);
    samples_free(&side->samples);
}

static int count_events(struct side *side, struct error *err)
{
    _auto_json_ json_t *reply = NULL;

    if (control_call(&side->client, &(struct call){"GET", "/hutch/v1/audit/head", NULL, 200}, &reply, err) <
        0)
        return err->code;
    side->events = strtoull(json_get_text(reply, "head"), NULL, 10);
    return 0;
}

/* Each round takes another sandbox, and they are spread over the whole trail. */
static int read_one(struct side *side, size_t round, size_t rounds, struct error *err)
{
    char id[TRAIL_ID_SIZE];
    _auto_free_ char *target =
        xasprintf("/hutch/v1/audit?sandbox=%s",
                  trail_sandbox_id(side->events / EVENTS_PER_SANDBOX * round / rounds, id));
    _auto_free_ char *key = xasprintf("X-API-Key: %s\r\n", side->client.api_key);
    _auto_buffer_ struct buffer reply = {0};
    size_t count = 0;

    if (client_connect(&side->client, err) < 0)
        return err->code;

    double start = now_ms();
    if (client_send(&side->client, &(struct request){.method = "GET", .target = target, .fields = key}, err) <
            0 ||
        client_expect(&side->client, 200, err) < 0 || client_read_body(&side->client, &reply, err) < 0)
        return err->code;
    if (round >= WARM_UP_ROUNDS)
        samples_add(&side->samples, now_ms() - start);

    for (struct cursor rest = buffer_cursor(&reply), line; cursor_field(&rest, '\n', &line);)
        count += memmem(line.data, line.size, id, strlen(id)) != NULL;
    return count == EVENTS_PER_SANDBOX
               ? 0
               : error_set(err, -EIO, "sandbox %s has %zu events: fill the trail as scripts/bench does", id,
                           count);
}

int measure_audit(const struct bench *bench, struct report *report, struct error *err)
{
    size_t rounds = bench_count(bench, 300, 30);
    struct local_server other;
    struct address address;

    if (local_server_find(bench->short_trail_dir, &other, err) < 0)
        return err->code;
    if (!address_parse_url(other.local_url, &address))
        return error_set(err, -EINVAL, "cannot measure %s", other.local_url);

    _auto_(side_free) struct side in_long = {.client = bench_client(bench)},
                                  in_short = {.client = client_for(&address, other.api_key)};
    if (count_events(&in_long, err) < 0 || count_events(&in_short, err) < 0)
        return err->code;
    /* Each goes first in turn, since the second finds the processor awake, or taken. */
    for (size_t turn = 0; turn < 2 * (WARM_UP_ROUNDS + rounds); turn++)
        if (read_one((turn + 1) / 2 % 2 ? &in_long : &in_short, turn / 2, WARM_UP_ROUNDS + rounds, err) < 0)
            return err->code;

    report_comparison(report,
                      &(struct comparison){"Read one sandbox's events from a long audit trail",
                                           &in_long.samples, "a short one", &in_short.samples, .bar = BAR});
    report_note(report, "audit: %zu samples of each, of %d events among %llu and %llu.", rounds,
                EVENTS_PER_SANDBOX, (unsigned long long)in_long.events, (unsigned long long)in_short.events);
    return 0;
}
