#include "audit/change_list.h"
#include "audit/excerpt.h"
#include "audit/verifier.h"
#include "base/text.h"
#include "cli/replay/likeness.h"
#include "cli/replay/order.h"
#include "monitor/gvisor/points.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT 6

static struct buffer lines[COUNT];
static struct chain head;

static int make_chain(void **state)
{
    memset(head.hash, '0', sizeof head.hash - 1);
    for (size_t i = 0; i < COUNT; i++) {
        _auto_buffer_ struct buffer draft = {0};
        json_t *data = json_object();

        audit_set_text(data, "text", cursor_of_string("\xff\n\x1b\",\"prev\":\"é"));
        audit_line_draft(&(struct audit_event){.team = "t", .type = "a.b", .actor = "server", .data = data},
                         &draft);
        audit_line_seal(buffer_cursor(&draft), &head, &lines[i]);
    }
    return 0;
}

/* `order` has a digit for each line to take. */
static bool verifies(const char *order)
{
    struct verifier verifier = {.heads = {head}, .head_count = 1};
    struct error err;

    for (; *order; order++)
        if (verifier_take(&verifier, buffer_cursor(&lines[*order - '0']), &err) < 0)
            return false;
    return verifier_finish(&verifier, &err) == 0;
}

static void only_the_whole_chain_in_order_verifies(void **state)
{
    assert_true(verifies("012345"));
    for (const char *const *order =
             (const char *const[]){"", "12345", "01345", "01234", "013245", "0123455", "5", NULL};
         *order; order++)
        assert_false(verifies(*order));
}

static void every_changed_bit_is_found(void **state)
{
    for (struct buffer *line = lines; line < lines + COUNT; line++)
        for (size_t bit = 0; bit < line->size * 8; bit++) {
            line->data[bit / 8] ^= 1 << bit % 8;
            assert_false(verifies("012345"));
            line->data[bit / 8] ^= 1 << bit % 8;
        }
}

static void an_excerpt_is_the_same_however_it_comes(void **state)
{
    unsigned seed = 1;
    uint8_t bytes[300];

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)rand_r(&seed);
    for (int round = 0; round < 5000; round++) {
        size_t size = rand_r(&seed) % sizeof bytes, limit = rand_r(&seed) % 60;
        size_t kept = MIN_OF(size, limit), start = MIN_OF(size, limit - limit / 2);
        _auto_(excerpt_free) struct excerpt excerpt = {0};
        _auto_json_ json_t *data = json_object();

        for (struct cursor rest = cursor_of(bytes, size); rest.size > 0;)
            excerpt_add(&excerpt, cursor_take(&rest, rand_r(&seed) % 40), limit);

        struct cursor got = excerpt_finish(&excerpt, limit, data);
        assert_int_equal(got.size, kept);
        assert_int_equal(json_get_integer(json_object_get(data, "output"), "size"), size);
        assert_memory_equal(got.data, bytes, start);
        assert_memory_equal(got.data + start, bytes + size - (kept - start), kept - start);
    }
}

static void every_change_is_listed_or_counted(void **state)
{
    _auto_json_ json_t *data = json_object();
    struct change_list list = change_list_begin(data, 50);
    int64_t left_out = 0;
    unsigned seed = 2;
    const char *folder;
    json_t *count;

    for (int i = 0; i < 5000; i++) {
        char path[12] = "";

        for (size_t size = rand_r(&seed) % sizeof path; size-- > 0;)
            path[size] = "/ab\xff"[rand_r(&seed) % 4];
        change_list_add(&list, &(struct difference){.path = path, .mode_after = 1});
    }
    json_object_foreach (json_object_get(data, "left_out"), folder, count)
        left_out += json_integer_value(count);
    assert_int_equal(json_array_size(json_object_get(data, "added")), 50);
    assert_int_equal(left_out, 4950);
    assert_int_equal(json_object_size(json_object_get(data, "left_out")) / 2, 50);
}

static bool mixes_by_trying(struct cursor whole, struct cursor one, struct cursor other)
{
    struct cursor after_one = one, after_other = other;
    uint8_t wanted, byte;

    return !cursor_u8(&whole, &wanted) ||
           (cursor_u8(&after_one, &byte) && byte == wanted && mixes_by_trying(whole, after_one, other)) ||
           (cursor_u8(&after_other, &byte) && byte == wanted && mixes_by_trying(whole, one, after_other));
}

static void a_mixture_is_found_as_by_trying_all(void **state)
{
    unsigned seed = 3, found = 0;

    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[3][8];
        struct cursor texts[3];

        for (size_t i = 0; i < 3; i++) {
            texts[i] = cursor_of(bytes[i], rand_r(&seed) % 9);
            for (size_t j = 0; j < texts[i].size; j++)
                bytes[i][j] = rand_r(&seed) % 2;
        }

        bool expected = mixes_by_trying(texts[0], texts[1], texts[2]);
        assert_int_equal(is_mixture(texts[0], texts[1], texts[2]), expected);
        found += expected;
    }
    assert_in_range(found, 2000, 18000);
}

static void a_cells_reply_is_the_same_however_it_was_cut(void **state)
{
    _auto_buffer_ struct buffer text = {0};

    cell_reply_as_text(
        cursor_of_string("{\"type\":\"number_of_executions\",\"execution_count\":3}\n"
                         "{\"type\":\"stdout\",\"text\":\"a\",\"timestamp\":\"1\"}\n"
                         "{\"type\":\"stderr\",\"text\":\"E\"}\n{\"type\":\"keepalive\"}\n"
                         "{\"type\":\"result\"}\n{\"type\":\"stdout\",\"text\":\"b\"}\nbroken"),
        &text);
    assert_string_equal(buffer_text(&text), "abE{\"type\":\"result\"}\nbroken\n");
}

static void a_damaged_trace_point_stays_within_bounds(void **state)
{
    static const uint8_t whole[] = "\x08\0\x03\0\x02\0\0\0"
                                   "\x0a\x07\x20\x2a\x3a\x03\x08\xe8\x07"
                                   "\x12\x02/p"
                                   "\x1a\x01x\x1a\x02yz"
                                   "\x22\x03K=v";
    _auto_(point_free) struct point point = {0};
    unsigned seed = 4;

    assert_true(point_parse(cursor_of(whole, sizeof whole - 1), &point));
    assert_true(point.dropped == 2 && point.execution.pid == 42 && point.execution.uid == 1000);
    assert_string_equal(point.execution.program, "/p");
    assert_int_equal(point.execution.arguments.size, sizeof "x\0yz");
    for (int round = 0; round < 20000; round++) {
        _auto_(point_free) struct point damaged = {0};
        _auto_buffer_ struct buffer bytes = {0};

        buffer_add(&bytes, whole, 1 + rand_r(&seed) % sizeof whole);
        bytes.data[rand_r(&seed) % bytes.size] = (uint8_t)rand_r(&seed);
        point_parse(buffer_cursor(&bytes), &damaged);
        assert_true(damaged.program.size <= bytes.size && damaged.arguments.size <= bytes.size);
    }
}

static void a_call_is_replayed_before_an_end_that_it_may_have_caused(void **state)
{
    static const struct {
        const char *type;
        int pid, after_ms, took_ms;
        bool goes_first;
    } calls[] = {
        {"process.signal", 7, 0, 0, true},    {"process.signal", 8, 1, 1, false},
        {"file.content", 0, 1, 5, true},      {"file.remove", 0, 4, 5, false},
        {"file.write", 0, 5000, 9000, false}, {"process.start", 0, 1, 5, false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        _auto_json_ json_t *events =
            json_pack("[{ss so s{si}} {ss so s{si} s{si}}]", "type", "process.end", "time", json_time(1000),
                      "data", "pid", 7, "type", calls[i].type, "time", json_time(1000 + calls[i].after_ms),
                      "data", "pid", calls[i].pid, "call", "ms", calls[i].took_ms);

        order_causes_first(events);
        assert_string_equal(json_get_text(json_array_get(events, calls[i].goes_first), "type"),
                            "process.end");
        assert_string_equal(json_get_text(json_array_get(events, !calls[i].goes_first), "type"),
                            calls[i].type);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_whole_chain_in_order_verifies),
        cmocka_unit_test(every_changed_bit_is_found),
        cmocka_unit_test(an_excerpt_is_the_same_however_it_comes),
        cmocka_unit_test(every_change_is_listed_or_counted),
        cmocka_unit_test(a_mixture_is_found_as_by_trying_all),
        cmocka_unit_test(a_cells_reply_is_the_same_however_it_was_cut),
        cmocka_unit_test(a_call_is_replayed_before_an_end_that_it_may_have_caused),
        cmocka_unit_test(a_damaged_trace_point_stays_within_bounds),
    };

    return cmocka_run_group_tests(tests, make_chain, NULL);
}
