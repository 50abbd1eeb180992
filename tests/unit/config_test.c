#include "testing.h"

#include "base/config.h"
#include "base/file.h"
#include "base/units.h"

#include <stdio.h>
#include <sys/mman.h>

static struct config config;
static struct error err;

static int load_bytes(struct cursor text)
{
    _auto_close_ int fd = memfd_create("config", 0);
    char path[32];

    assert_int_equal(fd_write_all(fd, text.data, text.size), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    config_init(&config);
    return config_read_file(&config, path, &err) ?: config_finish(&config, &err);
}

static int load(const char *text)
{
    return load_bytes(cursor_of_string(text));
}

static void a_file_means_the_same_however_it_was_saved(void **state)
{
    static const char *const spellings[] = {
        "[sandbox]\nmemory = 512M\nmax_timeout = 5m\n",
        "\xEF\xBB\xBF[Sandbox]\r\nMEMORY=512MiB\r\nMax_Timeout=300s",
        "[sandbox]\rmemory = 0.5 gb\rmax_timeout = 300\r",
        "# note\n[ sandbox ]\n  memory = \"512m\"  # note\n\tmax_timeout: 5 min ; note\n\n",
        "sandbox.memory\xC2\xA0=\xC2\xA0'512M'\nsandbox.max_timeout = 300000ms\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        if (load(spellings[i]) < 0)
            fail_msg("spelling %zu: %s", i, err.message);
        assert_int_equal(config.defaults.memory, 512 * MIB);
        assert_int_equal(config.max_timeout_ms, 300000);
    }
}

static void a_mistake_is_named_with_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"[sandbox]\n\nmemroy = 1G\n",
         ":3: unknown setting \"sandbox.memroy\": the nearest is sandbox.memory"},
        {"[server]\nmax_pids = 100\n", "the nearest is sandbox.max_pids"},
        {"[sandbox]\r\nmemory = 512\r\n", ":2: sandbox.memory is \"512\", but must be a size"},
        {"[sandbox]\ncpus = 1\nCPUS = 2\n", ":3: sandbox.CPUS is set a second time"},
        {"[sandbox\n", ":1: the line is neither"},
        {"[sandbox]\nmemory = 2G\nmax_memory = 1G\n", "sandbox.memory is above sandbox.max_memory"},
        {"[tls]\nkey = /k\n", "go together"},
        {"[isolation]\ndefault = container\nminimum = gvisor\n", "weaker than isolation.minimum"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(load(cases[i][0]), -EINVAL);
        assert_contains(err.message, cases[i][1]);
    }
    assert_int_equal(load_bytes(cursor_of("\xFF\xFE[\0s\0", 6)), -EINVAL);
    assert_contains(err.message, "UTF-16");
}

static void a_limit_that_is_left_out_gives_way_to_the_one_that_is_set(void **state)
{
    assert_int_equal(load("[sandbox]\nmax_memory = 256M\ndisk = 100G\n"), 0);
    assert_int_equal(config.defaults.memory, 256 * MIB);
    assert_int_equal(config.ceilings.disk, 100 * GIB);
}

static void the_domain_follows_the_public_url(void **state)
{
    char text[AUTHORITY_SIZE + 8];

    assert_int_equal(load("[server]\nlisten = 0.0.0.0:4000\n"), 0);
    assert_string_equal(config_public_url(&config, text), "http://127.0.0.1:4000");
    assert_string_equal(address_format(&config.domain, text), "localhost:4000");
    assert_int_equal(load("[server]\npublic_url = https://Box.Example.com/\n"), 0);
    assert_string_equal(address_format(&config.domain, text), "box.example.com");
}

static void sizes_do_not_overflow(void **state)
{
    static const char *const wrong[] = {"",    "M",     "-1",        "1.",
                                        "1e3", "1 M B", "17000000T", "99999999999999999999"};
    uint64_t bytes;

    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_false(units_parse_size(wrong[i], &bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_means_the_same_however_it_was_saved),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(a_limit_that_is_left_out_gives_way_to_the_one_that_is_set),
        cmocka_unit_test(the_domain_follows_the_public_url),
        cmocka_unit_test(sizes_do_not_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
