/* packaging/hutch.ini tells the truth about the settings. */
#include "testing.h"

#include "base/config.h"
#include "base/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

/* Reads the file with the settings behind those marks turned on. Returns how many they are. */
static size_t load(const char *marks, struct config *config)
{
    _auto_buffer_ struct buffer text = {0}, changed = {0};
    struct error err;
    size_t count = 0;
    char path[32];

    assert_int_equal(file_read(AT_FDCWD, getenv("SAMPLE_CONFIG") ?: "", MIB, &text), 0);
    for (struct cursor rest = buffer_cursor(&text), line; cursor_field(&rest, '\n', &line);) {
        if (line.size > 1 && strchr(marks, line.data[0]) && islower(line.data[1]))
            count += cursor_skip(&line, 1);
        buffer_add_cursor(&changed, line);
        buffer_add_u8(&changed, '\n');
    }

    _auto_close_ int fd = memory_file(buffer_cursor(&changed));
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    config_init(config);
    if (config_read_file(config, path, &err) < 0 || config_finish(config, &err) < 0)
        fail_msg("%s", err.message);
    return count;
}

static void the_defaults_that_it_shows_change_nothing(void **state)
{
    static struct config plain, shown;

    load("", &plain);
    assert_true(load("#", &shown) > 0);
    assert_memory_equal(&plain, &shown, sizeof plain);
}

static void its_examples_are_taken(void **state)
{
    static struct config config;

    assert_true(load("#;", &config) > 0);
    assert_true(config.public_url.tls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_that_it_shows_change_nothing),
        cmocka_unit_test(its_examples_are_taken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
