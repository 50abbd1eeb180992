#include "audit/excerpt.h"
#include "audit/verifier.h"
#include "base/text.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_whole_chain_in_order_verifies),
        cmocka_unit_test(every_changed_bit_is_found),
        cmocka_unit_test(an_excerpt_is_the_same_however_it_comes),
    };

    return cmocka_run_group_tests(tests, make_chain, NULL);
}
