/* A gateway's paging through audit trails, against a model of many nodes. */
#include "testing.h"

#include "audit/record.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/trail_merge.h"

#define NODES_MAX 1000
#define EVENTS_MAX 64
#define LOOKED_AT_MAX 6
#define START_MS 1900000000000
/* What nginx lets all the headers of a reply have. */
#define HEADER_SIZE_MAX 4096

struct model {
    char mark[NODE_MARK_LENGTH + 1];
    bool is_away;
    int64_t skew_ms;
    int64_t count; /* of events, which are numbered from 1 */
    struct event {
        int64_t ms;
        bool matches;
        int times_read;
    } events[EVENTS_MAX + 1];
    struct buffer lines;
};

static struct model nodes[NODES_MAX];
static size_t node_count, longest_header;
static int64_t now_ms;

static void start_fleet(size_t count, size_t skew_ms)
{
    node_count = count;
    longest_header = 0;
    now_ms = START_MS;
    for (size_t i = 0; i < count; i++) {
        _auto_free_ char *name = xasprintf("node-%zu", i);

        buffer_free(&nodes[i].lines);
        nodes[i] = (struct model){.skew_ms = (int64_t)random_below(skew_ms + 1)};
        node_mark(name, nodes[i].mark);
    }
}

static void record(size_t count, size_t one_in)
{
    while (count-- > 0) {
        struct model *node = &nodes[random_below(node_count)];

        now_ms += random_below(3) == 0;
        if (node->count < EVENTS_MAX)
            node->events[++node->count] =
                (struct event){now_ms + node->skew_ms, random_below(one_in) == 0, 0};
    }
}

static void add_line(struct model *node, int64_t seq)
{
    char time[RFC3339_SIZE];

    rfc3339_format(node->events[seq].ms, time);
    buffer_printf(
        &node->lines,
        "{\"v\":1,\"seq\":%lld,\"time\":\"%s\",\"type\":\"%td\",\"prev\":\"%064d\",\"hash\":\"%064d\"}\n",
        (long long)seq, time, node - nodes, 0, 0);
}

static struct trail_page ask(struct model *node, const struct trail_position *position, int64_t limit)
{
    const struct trail_place place = position_get(position, node->mark);
    struct trail_page page = {.mark = node->mark, .clock_ms = now_ms + node->skew_ms, .after = node->count};
    int64_t step = position->is_backwards ? -1 : 1, at = place.seq;

    if (at == 0) {
        at = position->is_backwards ? node->count + 1 : 0;
        while (at + step >= 1 && at + step <= node->count &&
               position_turn(position, node->events[at + step].ms) < place.from)
            at += step;
    }
    buffer_truncate(&node->lines, 0);
    for (int looked_at = 0; at + step >= 1 && at + step <= node->count; looked_at++) {
        if ((page.has_more = limit == 0 || looked_at == LOOKED_AT_MAX))
            break;
        at += step;
        page.reached_ms = node->events[at].ms;
        if (node->events[at].matches) {
            add_line(node, at);
            limit--;
        }
    }
    *(position->is_backwards ? &page.before : &page.after) = at;
    page.lines = buffer_cursor(&node->lines);
    return page;
}

static bool is_known(const char *mark)
{
    return true;
}

static void write_header(struct trail_position *position, struct buffer *header)
{
    for (size_t i = 0; i < node_count; i++)
        position_place(position, nodes[i].mark);
    position_fold(position, is_known);
    buffer_truncate(header, 0);
    position_format(position, header);
    longest_header = MAX_OF(longest_header, header->size);
}

struct reader {
    bool is_backwards, expects_order;
    int64_t limit, last_moment;
    struct buffer header;
    struct buffer *ends; /* if set, the next page fills it */
};

static void reader_free(struct reader *reader)
{
    buffer_free(&reader->header);
}

static bool read_page(struct reader *reader)
{
    static struct trail_page pages[NODES_MAX];
    _auto_position_ struct trail_position position = {.is_backwards = reader->is_backwards}, ends = {0};
    _auto_buffer_ struct buffer lines = {0};
    size_t count = 0;
    int64_t taken = 0;

    assert_true(reader->header.size == 0 || position_parse(buffer_cursor(&reader->header), &position));
    for (size_t i = 0; i < node_count; i++)
        if (!nodes[i].is_away)
            pages[count++] = ask(&nodes[i], &position, MIN_OF(reader->limit, (int64_t)4));

    bool has_more = trail_merge(pages, count, reader->limit, &position, &lines);
    write_header(&position, &reader->header);
    if (reader->ends) {
        trail_note_ends(pages, count, &ends);
        write_header(&ends, take_pointer(&reader->ends));
    }
    for (struct cursor rest = buffer_cursor(&lines), line; cursor_field(&rest, '\n', &line); taken++) {
        struct audit_line event;
        uint64_t index = 0;

        assert_true(audit_line_read(line, &event) && text_to_u64(event.type, &index));
        nodes[index].events[event.seq].times_read++;
        assert_true(!reader->expects_order || position_turn(&position, event.time_ms) >= reader->last_moment);
        reader->last_moment = position_turn(&position, event.time_ms);
    }
    assert_true(taken <= reader->limit);
    return has_more;
}

static void read_to_end(struct reader *reader)
{
    for (size_t pages = 0; read_page(reader); pages++)
        assert_true(pages < node_count * EVENTS_MAX);
}

static void assert_each_was_read_once(void)
{
    size_t total = 0;

    for (struct model *node = nodes; node < nodes + node_count; node++)
        for (int64_t seq = 1; seq <= node->count; seq++) {
            assert_int_equal(node->events[seq].times_read, node->events[seq].matches);
            total += node->events[seq].matches;
        }
    assert_true(total > 0);
}

static void pages_hold_each_event_once_and_in_order(void **unused)
{
    for (size_t round = 0; round < 40; round++) {
        _auto_(reader_free) struct reader reader = {
            .is_backwards = round % 2, .expects_order = true, .limit = 1 + (int64_t)random_below(40)};

        start_fleet(round % 4 < 2 ? 3 : PLACES_KEPT + 5, round % 3 * 50);
        record(600, round % 5 == 0 ? 20 : 1);
        read_to_end(&reader);
        assert_each_was_read_once();
    }
}

static void followers_miss_nothing_of_nodes_that_come_and_go(void **unused)
{
    for (size_t round = 0; round < 20; round++) {
        _auto_(reader_free) struct reader later = {.limit = 30};
        _auto_(reader_free) struct reader earlier = {
            .is_backwards = true, .limit = 30, .ends = &later.header};
        size_t one_in = round % 5 == 0 ? 10 : 1;

        start_fleet(round % 2 ? 3 : PLACES_KEPT + 5, round % 3 * 500);
        record(100, one_in);
        for (size_t step = 0; step < 30; step++) {
            read_page(step % 4 == 0 ? &earlier : &later);
            record(random_below(40), one_in);
            for (size_t i = 0; i < node_count; i++)
                nodes[i].is_away ^= random_below(8) == 0;
        }
        for (size_t i = 0; i < node_count; i++)
            nodes[i].is_away = false;
        read_to_end(&earlier);
        read_to_end(&later);
        assert_each_was_read_once();
    }
}

static void a_thousand_nodes_fit_a_header(void **unused)
{
    _auto_(reader_free) struct reader later = {.limit = 1000};
    _auto_(reader_free) struct reader earlier = {.is_backwards = true, .limit = 1000, .ends = &later.header};

    start_fleet(NODES_MAX, 20);
    nodes[1].skew_ms = -3600000;
    nodes[2].skew_ms = 3600000;
    record(3000, 1);
    read_to_end(&earlier);
    for (size_t step = 0; step < 5; step++) {
        for (size_t i = 10; i < 30; i++)
            nodes[i].is_away = step < 3;
        record(1000, 1);
        read_to_end(&later);
    }
    assert_each_was_read_once();
    assert_in_range(longest_header, 1, HEADER_SIZE_MAX / 2);
}

static void a_damaged_line_is_passed_on_and_hides_no_other(void **unused)
{
    _auto_position_ struct trail_position position = {0};
    _auto_buffer_ struct buffer out = {0};

    start_fleet(1, 0);
    record(2, 1);
    add_line(nodes, 1);
    buffer_add_text(&nodes->lines, "\nnot a record\n");
    add_line(nodes, 2);

    struct trail_page page = {.mark = nodes->mark, .lines = buffer_cursor(&nodes->lines), .after = 2};
    assert_false(trail_merge(&page, 1, 10, &position, &out));
    assert_same_bytes(buffer_cursor(&out), page.lines);
}

static void only_a_position_of_its_own_kind_is_taken(void **unused)
{
    static const char *const wrong[] = {"",
                                        "7",
                                        "b1.0",
                                        "a2.0",
                                        "a1.",
                                        "a1.-1",
                                        "a1.0_abcdef",
                                        "a1.0_abcdef.1",
                                        "a1.0_abc\r\nf.1.1",
                                        "a1.0_abcdef.9223372036854775807.1",
                                        "a1.253402300800000"};

    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        _auto_position_ struct trail_position position = {0};

        assert_false(position_parse(cursor_of_string(wrong[i]), &position));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_hold_each_event_once_and_in_order),
        cmocka_unit_test(followers_miss_nothing_of_nodes_that_come_and_go),
        cmocka_unit_test(a_thousand_nodes_fit_a_header),
        cmocka_unit_test(a_damaged_line_is_passed_on_and_hides_no_other),
        cmocka_unit_test(only_a_position_of_its_own_kind_is_taken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
