#include "audit/export/export.h"

#include "audit/export/feed.h"
#include "audit/export/filter.h"
#include "audit/reading.h"
#include "store/bookmarks.h"

static struct feed feeds[RECEIVERS_MAX];

static int introduce(void *name, struct error *err)
{
    return bookmarks_introduce(name, err);
}

int exports_open(const struct config *config, struct error *err)
{
    static char url[AUTHORITY_SIZE + 8];
    struct thread *encoder = NULL;

    for (uint32_t i = 0; i < RECEIVERS_MAX; i++) {
        const struct receiver *receiver = &config->export.receivers[i];

        if (!*receiver->address.host)
            continue;
        filter_report_misses(receiver);
        /* OTLP parses every event, which requests should not wait for. */
        if ((i < RECEIVER_FIRST_WEBHOOK && !encoder && thread_start(&encoder, err) < 0) ||
            trail_transact(false, introduce, (void *)receiver->name, err) < 0)
            return err->code;
        feeds[i] = (struct feed){
            .receiver = receiver, .place = i, .server = config_public_url(config, url), .encoder = encoder};
    }
    return 0;
}

void exports_start(void)
{
    for (size_t i = 0; i < RECEIVERS_MAX; i++)
        if (feeds[i].receiver)
            task_start(&feeds[i].task, feed_run, &feeds[i]);
}

void exports_close(void)
{
    for (size_t i = 0; i < RECEIVERS_MAX; i++)
        task_stop(&feeds[i].task);
}

struct measuring {
    const struct feed *feed;
    struct export_standing *standing;
};

static bool note_age(const struct trail_row *row, void *argument)
{
    struct export_standing *standing = argument;
    struct audit_line record;

    if (audit_line_read(row->line, &record))
        standing->lag_ms = MAX_OF(standing->lag_ms, clock_unix_ms() - record.time_ms);
    return false;
}

static int measure(void *argument, struct error *err)
{
    const struct measuring *measuring = argument;
    _auto_buffer_ struct buffer behind = {0};
    int r = bookmarks_list_behind(measuring->standing->receiver, &behind, err);
    uint64_t after, head;
    const char *team;

    for (struct cursor rest = buffer_cursor(&behind);
         r == 0 && cursor_string(&rest, &team) && cursor_u64(&rest, &after) && cursor_u64(&rest, &head);) {
        if (!feed_wants_team(measuring->feed, team))
            continue;
        measuring->standing->backlog += head - after;
        r = trail_each_row(team, NULL, (int64_t)after, note_age, measuring->standing, err);
    }
    return r;
}

int exports_measure(struct export_standing ret[RECEIVERS_MAX], struct error *err)
{
    for (size_t i = 0; i < RECEIVERS_MAX; i++) {
        const struct feed *feed = &feeds[i];

        ret[i] = (struct export_standing){.receiver = feed->receiver ? feed->receiver->name : NULL,
                                          .is_failing = feed->trouble.code != 0,
                                          .sent = feed->sent,
                                          .failures = feed->failures,
                                          .dropped = feed->dropped};
        if (feed->receiver && audit_read_in_turn(false, measure, &(struct measuring){feed, &ret[i]}, err) < 0)
            return err->code;
    }
    return 0;
}
