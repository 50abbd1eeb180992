#include "testing.h"

#include "base/base64.h"
#include "wire/transit.h"

#include <sys/mman.h>

#define CONTEXT "sandbox a"
#define HEADER_SIZE 46
#define VERSION_AT 13
/* One of random bytes, which do not shrink. */
#define FULL_CHUNK_SIZE (4 + TRANSIT_CHUNK_SIZE + 16)

static const struct transit_key key = {{1, 2, 3}};

/* Gives pieces of any size, empty ones too. */
struct dripper {
    struct source source;
    struct cursor rest;
};

static int drip(struct source *source, struct cursor *ret, struct error *err)
{
    struct cursor *rest = &((struct dripper *)source)->rest;

    if (rest->size == 0)
        return 0;
    *ret = cursor_take(rest, random_below(random_below(2) ? 9 : 100000));
    return 1;
}

static int try_open(struct cursor sealed, struct buffer *out)
{
    struct error err;

    buffer_truncate(out, 0);
    return transit_open(&key, CONTEXT, sealed, out, &err);
}

static void seal_random(size_t size, struct buffer *ret_plain, struct buffer *ret_sealed)
{
    add_random(ret_plain, size);
    transit_seal(&key, CONTEXT, buffer_cursor(ret_plain), ret_sealed);
}

static void any_size_comes_back_however_it_is_cut(void **state)
{
    static const size_t sizes[] = {0,
                                   1,
                                   1000,
                                   TRANSIT_CHUNK_SIZE - 1,
                                   TRANSIT_CHUNK_SIZE,
                                   TRANSIT_CHUNK_SIZE + 1,
                                   2 * TRANSIT_CHUNK_SIZE};

    for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
        _auto_buffer_ struct buffer plain = {0}, sealed = {0}, back = {0};
        _auto_(transit_opener_free) struct transit_opener opener = {0};
        struct error err;
        struct cursor more;

        if (i % 2)
            add_random(&plain, sizes[i / 2]);
        else
            add_random_from(&plain, sizes[i / 2], "ab");
        transit_seal(&key, CONTEXT, buffer_cursor(&plain), &sealed);

        struct dripper input = {{drip}, buffer_cursor(&sealed)};
        transit_opener_start(&opener, &key, CONTEXT, &input.source);
        for (size_t step; back.size < plain.size; buffer_commit(&back, step)) {
            step = random_below(MIN_OF(plain.size - back.size, 200000) + 1);
            assert_int_equal(transit_opener_read(&opener, buffer_reserve(&back, step), step, &err), 0);
        }
        assert_same_bytes(buffer_cursor(&back), buffer_cursor(&plain));
        assert_int_equal(source_next(&opener.plain, &more, &err), 0);
        assert_int_equal(transit_opener_read(&opener, &(char){0}, 1, &err), -EBADMSG);
    }
}

static void it_goes_through_descriptors(void **state)
{
    _auto_close_ int writable = memfd_create("sealed", MFD_CLOEXEC);
    _auto_(transit_sealer_free) struct transit_sealer sealer = {0};
    _auto_(transit_opener_free) struct transit_opener opener = {0};
    struct fd_sink output = sink_of_fd(writable);
    struct fd_source input;
    struct error err;
    char back[8];

    transit_sealer_start(&sealer, &key, CONTEXT, &output.sink);
    assert_int_equal(transit_sealer_write(&sealer, cursor_of_string("one "), &err), 0);
    assert_int_equal(transit_sealer_write(&sealer, cursor_of("two", 4), &err), 0);
    assert_int_equal(transit_sealer_finish(&sealer, &err), 0);
    assert_int_equal(lseek(writable, 0, SEEK_SET), 0);
    fd_source_start(&input, writable);
    transit_opener_start(&opener, &key, CONTEXT, &input.source);
    assert_int_equal(transit_opener_read(&opener, back, sizeof back, &err), 0);
    assert_string_equal(back, "one two");
}

static void it_shrinks_and_shows_nothing(void **state)
{
    _auto_buffer_ struct buffer plain = {0}, first = {0}, second = {0}, noise = {0}, sealed_noise = {0};

    while (plain.size < MIB)
        buffer_add_text(&plain, "a secret ");
    transit_seal(&key, CONTEXT, buffer_cursor(&plain), &first);
    transit_seal(&key, CONTEXT, buffer_cursor(&plain), &second);
    assert_in_range(first.size, HEADER_SIZE, KIB);
    assert_memory_not_equal(first.data + HEADER_SIZE + 4, second.data + HEADER_SIZE + 4, 16);
    seal_random(1000, &noise, &sealed_noise);
    assert_null(memmem(sealed_noise.data, sealed_noise.size, noise.data + 500, 8));
}

static void no_bit_can_be_changed_and_no_end_cut_off_or_added(void **state)
{
    _auto_buffer_ struct buffer plain = {0}, sealed = {0}, back = {0};

    seal_random(40, &plain, &sealed);
    for (size_t bit = 0; bit < 8 * sealed.size; bit++) {
        sealed.data[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(try_open(buffer_cursor(&sealed), &back),
                         bit / 8 == VERSION_AT && bit % 8 > 0 ? -EPROTONOSUPPORT : -EBADMSG);
        assert_int_equal(back.size, 0);
        sealed.data[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t size = 0; size < sealed.size; size++)
        assert_int_equal(try_open(cursor_of(sealed.data, size), &back), -EBADMSG);
    assert_int_equal(try_open(buffer_cursor(&sealed), &back), 0);
    buffer_add_u8(&sealed, 0);
    assert_int_equal(try_open(buffer_cursor(&sealed), &back), -EBADMSG);
}

static void chunks_cannot_be_dropped_repeated_moved_or_borrowed(void **state)
{
    /* Digits are chunks of one stream, and letters those of another with the same key and context. */
    static const char *const orders[] = {"012",  "01",   "0",   "02",  "12", "102",
                                         "0012", "0122", "0b2", "01c", "abc"};
    _auto_buffer_ struct buffer plain = {0}, own = {0}, other = {0}, back = {0};

    seal_random(3 * TRANSIT_CHUNK_SIZE, &plain, &own);
    transit_seal(&key, CONTEXT, buffer_cursor(&plain), &other);
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        _auto_buffer_ struct buffer made = {0};

        buffer_add(&made, own.data, HEADER_SIZE);
        for (const char *c = orders[i]; *c; c++)
            buffer_add(&made,
                       (*c < 'a' ? own : other).data + HEADER_SIZE +
                           (size_t)(*c - (*c < 'a' ? '0' : 'a')) * FULL_CHUNK_SIZE,
                       FULL_CHUNK_SIZE);
        assert_int_equal(try_open(buffer_cursor(&made), &back), i == 0 ? 0 : -EBADMSG);
        assert_same_bytes(buffer_cursor(&back), cursor_of(plain.data, back.size));
    }
}

static void it_opens_only_under_its_own_key_and_context(void **state)
{
    _auto_buffer_ struct buffer sealed = {0}, back = {0};
    struct transit_key for_memory, for_parcels, again;
    struct error err;

    transit_key_derive(&key, TRANSIT_FOR_MEMORY, &for_memory);
    transit_key_derive(&key, TRANSIT_FOR_MEMORY, &again);
    transit_key_derive(&key, TRANSIT_FOR_PARCELS, &for_parcels);
    transit_seal(&for_memory, CONTEXT, cursor_of_string("pages"), &sealed);
    assert_int_equal(transit_open(&for_parcels, CONTEXT, buffer_cursor(&sealed), &back, &err), -EBADMSG);
    assert_contains(err.message, "transit-key");
    assert_int_equal(transit_open(&key, CONTEXT, buffer_cursor(&sealed), &back, &err), -EBADMSG);
    assert_int_equal(transit_open(&again, "sandbox b", buffer_cursor(&sealed), &back, &err), -EBADMSG);
    assert_int_equal(transit_open(&again, CONTEXT, buffer_cursor(&sealed), &back, &err), 0);
    assert_string_equal(buffer_text(&back), "pages");
}

/* Parcels outlive an upgrade. These bytes were sealed with Python's cryptography and the zstd program. */
static void version_1_still_opens(void **state)
{
    _auto_buffer_ struct buffer sealed = {0}, back = {0};
    struct transit_key derived;
    struct error err;

    assert_true(base64_decode(
        &sealed,
        cursor_of_string("aHV0Y2ggdHJhbnNpdAEAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHwcAAAAtrHqB8JBT+"
                         "S1gopwSpKaGJXzcRcn+7hEAAMDUrAzHcOcriJ4FK5rNy6K+ZCLCtz+8A7lkTqhusnnZG9s=")));
    transit_key_derive(&key, TRANSIT_FOR_PARCELS, &derived);
    assert_int_equal(transit_open(&derived, CONTEXT, buffer_cursor(&sealed), &back, &err), 0);
    assert_string_equal(buffer_text(&back), "first, last");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_size_comes_back_however_it_is_cut),
        cmocka_unit_test(it_goes_through_descriptors),
        cmocka_unit_test(it_shrinks_and_shows_nothing),
        cmocka_unit_test(no_bit_can_be_changed_and_no_end_cut_off_or_added),
        cmocka_unit_test(chunks_cannot_be_dropped_repeated_moved_or_borrowed),
        cmocka_unit_test(it_opens_only_under_its_own_key_and_context),
        cmocka_unit_test(version_1_still_opens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
