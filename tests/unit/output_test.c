/* The agent's ring of a process's output. */
#include "testing.h"

#include "base/file.h"
#include "guest/output.h"

#include <sys/mman.h>

static int file_of(const struct buffer *bytes)
{
    int fd = memfd_create("output", 0);

    assert_int_equal(fd_write_all(fd, bytes->data, bytes->size), 0);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

static size_t random_read_size(void)
{
    return 1 + random_below(random_below(2) ? 10 : 200 * KIB);
}

static bool take_record(const struct output *output, uint64_t *position, struct buffer *out)
{
    struct output_record record;

    if (!output_get(output, *position, &record))
        return false;
    assert_int_equal(record.kind, DATA_STDERR);
    buffer_add_cursor(out, record.parts[0]);
    buffer_add_cursor(out, record.parts[1]);
    *position = record.next;
    return true;
}

static void a_listener_of_any_pace_gets_every_byte(void **state)
{
    _auto_buffer_ struct buffer written = {0}, heard = {0};
    _auto_(output_free) struct output output = {0};
    uint64_t position = 0;

    add_random(&written, 8 * MIB);
    _auto_close_ int fd = file_of(&written);
    for (bool more = true; more;) {
        if (random_below(3) > 0 && output_has_room(&output, position))
            more = output_read(&output, fd, DATA_STDERR, random_read_size()) > 0;
        else
            take_record(&output, &position, &heard);
    }
    while (take_record(&output, &position, &heard))
        ;
    assert_same_bytes(buffer_cursor(&heard), buffer_cursor(&written));
}

static void with_no_listener_a_bounded_tail_is_kept(void **state)
{
    _auto_buffer_ struct buffer written = {0}, tail = {0};
    _auto_(output_free) struct output output = {0};

    add_random(&written, 3 * MIB);
    _auto_close_ int fd = file_of(&written);
    while (output_read(&output, fd, DATA_STDERR, random_read_size()) > 0)
        ;
    for (uint64_t position = output.oldest; take_record(&output, &position, &tail);)
        ;
    assert_in_range(tail.size, 120 * KIB, 512 * KIB);
    assert_same_bytes(buffer_cursor(&tail), cursor_of(written.data + written.size - tail.size, tail.size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listener_of_any_pace_gets_every_byte),
        cmocka_unit_test(with_no_listener_a_bounded_tail_is_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
