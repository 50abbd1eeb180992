#include "audit/export/feed.h"

#include "audit/export/otlp.h"
#include "audit/export/post.h"
#include "audit/export/webhook.h"
#include "audit/reading.h"
#include "audit/trail.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "store/bookmarks.h"

#include <inttypes.h>

#define DROP_TYPE "export.drop"
#define GATHER_MS 200 /* so that a busy trail is read in batches */
#define IDLE_MS 10000 /* expiry adds its events without a word */
#define TEAMS_TURN_MS 1000
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 30000
#define LONGEST_RETRY_AFTER_S 600
#define HTTP_TOO_LARGE 413

struct bookmark {
    const char *receiver, *team;
    int64_t seq;
};

bool feed_wants_team(const struct feed *feed, const char *team)
{
    return !*feed->receiver->teams || audit_type_is_among(feed->receiver->teams, cursor_of_string(team));
}

static bool is_webhook(const struct feed *feed)
{
    return feed->place >= RECEIVER_FIRST_WEBHOOK;
}

static void write_logs(void *batch)
{
    otlp_write_logs(batch);
}

static void write_traces(void *batch)
{
    otlp_write_traces(batch);
}

/* Fails only if there was no reply. */
static int offer(struct feed *feed, const struct page *page, size_t first, size_t count, struct delivery *ret,
                 struct error *err)
{
    struct batch batch = {.page = page, .first = first, .count = count, .server = feed->server};
    struct parcel parcel = {.receiver = feed->place};

    if (is_webhook(feed))
        webhook_write(buffer_cursor(&page->entries[first].line), &batch.body, parcel.id);
    else
        thread_call(feed->encoder, feed->place == RECEIVER_LOGS ? write_logs : write_traces, &batch);

    _auto_buffer_ struct buffer body = batch.body;
    *ret = (struct delivery){.status = body.size > PARCEL_SIZE_MAX ? HTTP_TOO_LARGE : 200};
    if (body.size == 0 || body.size > PARCEL_SIZE_MAX)
        return 0;
    if (post_parcel(parcel, buffer_cursor(&body), ret, err) < 0)
        return err->code;
    feed->retry_after_s = ret->retry_after_s;
    if (ret->status / 100 == 2) {
        if (feed->trouble.code)
            log_info("%s takes events again", feed->receiver->name);
        feed->trouble.code = 0;
        feed->pause_ms = 0;
    }
    return 0;
}

static int explain_status(int status, struct error *err)
{
    return error_set(err, -EPROTO, "it answers with status %d%s", status,
                     status / 100 == 3                ? ", and no redirect is followed: set the final URL"
                     : status == 401 || status == 403 ? ": check its headers and secret"
                     : status == 404                  ? ": check its URL"
                                                      : "");
}

/*
 * A 4xx may be about the event, or about a wrong URL or secret. Only a receiver that takes a harmless message
 * means the first, so a mistake in the settings loses nothing.
 */
static int check_events_are_to_blame(struct feed *feed, const char *team, int status, struct error *err)
{
    _auto_(page_free) struct page *probe = xcalloc(1, sizeof *probe);
    struct delivery delivery;

    if (status / 100 != 4 || status == 408 || status == 429)
        return explain_status(status, err);
    probe->team = team;
    page_make_probe(probe);
    if (offer(feed, probe, 0, 1, &delivery, err) < 0)
        return err->code;
    return delivery.status / 100 == 2 ? 0 : explain_status(status, err);
}

static void own_up(struct feed *feed, const char *team, int64_t from, int64_t through, uint64_t count,
                   const char *reason, bool is_recorded)
{
    feed->dropped += count;
    log_warn("%s goes without %" PRIu64 " of the events %" PRId64 " to %" PRId64 " of team %s: %s",
             feed->receiver->name, count, from, through, team, reason);
    if (is_recorded)
        audit_record(
            (struct audit_event){.team = team,
                                 .type = DROP_TYPE,
                                 .actor = "server",
                                 .data = json_pack("{ss sI sI sI ss}", "receiver", feed->receiver->name,
                                                   "from", (json_int_t)from, "through", (json_int_t)through,
                                                   "events", (json_int_t)count, "reason", reason)});
}

/* A refused record of a refusal gets none of its own, or there would be no end to them. */
static void own_up_to_refusal(struct feed *feed, const struct page *page, size_t first, size_t count,
                              const struct delivery *delivery)
{
    _auto_free_ char *reason = xasprintf("it refused them, with status %d", delivery->status);
    bool has_other_type = false;
    struct audit_line record;

    for (size_t i = first; i < first + count; i++)
        has_other_type |= !audit_line_read(buffer_cursor(&page->entries[i].line), &record) ||
                          !cursor_equals(record.type, DROP_TYPE);
    own_up(feed, page->team, page->entries[first].seq, page->entries[first + count - 1].seq,
           delivery->rejected ? MIN_OF(delivery->rejected, count) : count, reason, has_other_type);
}

/* Moves *done past the entries that are taken or given up. A batch that is refused is halved. */
static int send_entries(struct feed *feed, const struct page *page, size_t *done, struct error *err)
{
    const size_t widest = is_webhook(feed) ? 1 : PAGE_ENTRIES_MAX;
    int64_t until_ms = clock_monotonic_ms() + TEAMS_TURN_MS;
    bool was_refused = false; /* Once more after a probe, which may have found the receiver just mended. */

    for (size_t width = widest; *done < page->count && (*done == 0 || clock_monotonic_ms() < until_ms);) {
        size_t count = MIN_OF(width, page->count - *done);
        struct delivery delivery;

        if (offer(feed, page, *done, count, &delivery, err) < 0)
            return err->code;
        if (delivery.status / 100 == 2) {
            feed->sent += count - MIN_OF(delivery.rejected, count);
            if (delivery.rejected)
                own_up_to_refusal(feed, page, *done, count, &delivery);
        } else if (check_events_are_to_blame(feed, page->team, delivery.status, err) < 0) {
            return err->code;
        } else if (count > 1 || !was_refused) {
            was_refused = count == 1;
            width = (count + 1) / 2;
            continue;
        } else {
            own_up_to_refusal(feed, page, *done, count, &delivery);
            width = widest;
        }
        *done += count;
        was_refused = false;
    }
    return 0;
}

static int back_off(struct feed *feed, const struct error *why)
{
    char authority[AUTHORITY_SIZE];
    uint32_t chance;

    feed->failures++;
    if (!feed->trouble.code || !text_equal(feed->trouble.message, why->message))
        log_warn("cannot send events to %s at %s: %s; they wait in the audit trail", feed->receiver->name,
                 address_format(&feed->receiver->address, authority), why->message);
    feed->trouble = *why;
    feed->pause_ms = MIN_OF(MAX_OF(2 * feed->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);

    int64_t asked_ms = (int64_t)MIN_OF(feed->retry_after_s, LONGEST_RETRY_AFTER_S) * 1000;
    feed->retry_after_s = 0;
    random_bytes(&chance, sizeof chance);
    return fiber_sleep(MAX_OF(asked_ms, feed->pause_ms) + chance % (feed->pause_ms / 4));
}

static int write_bookmark(void *argument, struct error *err)
{
    const struct bookmark *bookmark = argument;

    return bookmark_write(bookmark->receiver, bookmark->team, bookmark->seq, err);
}

/* It follows the record of any drop into the file. While that is full, nothing is sent over and over. */
static int move_bookmark(struct feed *feed, struct bookmark *bookmark, int64_t seq)
{
    struct error err;
    int r = 0;

    bookmark->seq = seq;
    while (r == 0 && audit_read_in_turn(false, write_bookmark, bookmark, &err) < 0)
        r = back_off(feed, &err);
    return r;
}

static int send_page(struct feed *feed, struct bookmark *bookmark, int64_t head, struct error *err)
{
    if (!feed_wants_team(feed, bookmark->team))
        return move_bookmark(feed, bookmark, head);

    _auto_(page_free) struct page *page = xcalloc(1, sizeof *page);
    size_t done = 0;

    page->team = bookmark->team;
    page->types = feed->receiver->types;
    page->wants_creates = !is_webhook(feed);
    page->wants_starts = feed->place == RECEIVER_TRACES;
    page->after = bookmark->seq;
    page->head = head;
    if (page_read(page, err) < 0)
        return err->code;

    int r = send_entries(feed, page, &done, err);
    if (r < 0 && done == 0)
        return r;
    if (page->expired > 0)
        own_up(feed, page->team, page->after + 1, page->after + page->expired, (uint64_t)page->expired,
               "they left the trail before they were sent", true);
    return move_bookmark(feed, bookmark, done == page->count ? page->through : page->entries[done].seq - 1)
               ?: r;
}

struct round {
    const char *receiver;
    struct buffer behind;
};

static int list_behind(void *argument, struct error *err)
{
    struct round *round = argument;

    return bookmarks_list_behind(round->receiver, &round->behind, err);
}

/* A page for each team, also after a failure, so that one team's events cannot hold up another's. */
static int do_round(struct feed *feed, bool *ret_has_more)
{
    struct round round = {.receiver = feed->receiver->name};
    struct error err;
    int r = audit_read_in_turn(false, list_behind, &round, &err);
    _auto_buffer_ struct buffer behind = round.behind;
    uint64_t after, head;
    const char *team;

    *ret_has_more = r < 0;
    if (r < 0)
        return back_off(feed, &err);
    for (struct cursor rest = buffer_cursor(&behind);
         r == 0 && cursor_string(&rest, &team) && cursor_u64(&rest, &after) && cursor_u64(&rest, &head);) {
        struct bookmark bookmark = {feed->receiver->name, team, (int64_t)after};

        r = send_page(feed, &bookmark, (int64_t)head, &err);
        *ret_has_more |= bookmark.seq < (int64_t)head;
        if (r < 0 && r != -ECANCELED)
            r = back_off(feed, &err);
    }
    return r;
}

static int await_events(uint64_t *seen)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(IDLE_MS);

    return audit_await_more(seen) == -ECANCELED ? -ECANCELED : 0;
}

void feed_run(void *feed)
{
    uint64_t seen = 0;

    for (bool has_more; do_round(feed, &has_more) == 0;)
        if (has_more ? fiber_sleep(1) < 0 : await_events(&seen) < 0 || fiber_sleep(GATHER_MS) < 0)
            return;
}
