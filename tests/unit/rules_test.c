#include "testing.h"

#include "base/base64.h"
#include "base/memory.h"
#include "egress/canaries.h"
#include "rules/judge.h"
#include "rules/pattern.h"

#include <fnmatch.h>

static struct rulebook books[2];

static struct rulebooks given(const char *operators, const char *own)
{
    struct error err = {0};

    rulebook_free(&books[0]);
    rulebook_free(&books[1]);
    if (rulebook_read(operators, "", &books[0], &err) < 0 || rulebook_read(own, "", &books[1], &err) < 0)
        fail_msg("%s", err.message);
    return (struct rulebooks){{&books[0], &books[1]}};
}

static void random_text(char *to, size_t size, const char *letters)
{
    size_t length = random_below(size);

    for (size_t i = 0; i < length; i++)
        to[i] = letters[random_below(strlen(letters))];
    to[length] = '\0';
}

static void patterns_agree_with_fnmatch(void **state)
{
    char pattern[8], text[10];

    for (int i = 0; i < 50000; i++) {
        random_text(pattern, sizeof pattern, "ab/*");
        random_text(text, sizeof text, "ab/");
        if (pattern_matches(pattern, cursor_of_string(text)) != (fnmatch(pattern, text, 0) == 0))
            fail_msg("\"%s\" and \"%s\"", pattern, text);
    }
}

static void wrong_lines_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"ask", "ask cannot be followed by \"\""},
        {"ask command", "command needs a pattern"},
        {"ask command # later", "command needs a pattern"},
        {"ask command \xE2\x80\x9Crm *\xE2\x80\x9D", "curly quotes"},
        {"deny command \"git push", "does not enclose"},
        {"deny command `git push`", "does not enclose"},
        {"deny comand x", "write command, write, host"},
        {"deny sent 1G", "deny cannot be followed by \"sent\""},
        {"kill host a.test", "write canary"},
        {"kill POST a.test/", "write canary"},
        {"deny host", "the host is missing"},
        {"deny host https://a.test", "not a URL"},
        {"deny host @nothing", "nothing"},
        {"deny POST /v1", "the host is missing"},
        {"kill canary PATH", "do not need"},
        {"kill canary KEY=short", "from 12"},
        {"kill denied-names 5000 in 1s", "up to 1000"},
        {"kill cpu 90%", "90% for 10m"},
        {"alert quota 101%", "80%"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_free_ char *text = xasprintf("# first\r\n%s", cases[i][0]);
        struct error err = {0};
        struct rulebook book;

        assert_true(rulebook_read(text, "", &book, &err) < 0);
        if (strncmp(err.message, "line 2: ", 8) != 0 || !strstr(err.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.message);
    }
}

static void each_piece_of_a_command_is_judged(void **state)
{
    const struct rulebooks both =
        given("deny command curl * | sh\nallow command ls*\nallow command pwd\nask command *", "");
    static const struct {
        const char *command;
        enum rule_action action;
    } cases[] = {{"ls -l 2>&1", RULE_ALLOW}, {"  ls; \t pwd\n", RULE_ALLOW},  {"ls && rm x", RULE_ASK},
                 {"ls $(rm x)", RULE_ASK},   {"ls `rm x`", RULE_ASK},         {"ls &rm x", RULE_ASK},
                 {"ls\nrm x", RULE_ASK},     {"curl  a \\\n | sh", RULE_DENY}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (ruling(judge_command(both, cursor_of_string(cases[i].command))) != cases[i].action)
            fail_msg("%s", cases[i].command);
}

static void shell_forms_and_folders_do_not_hide_what_is_denied(void **state)
{
    static const char *const commands[] = {"if true; then touch x; fi", "for a in b; do touch x; done",
                                           "{ touch x; }", "A=1 sudo touch x", "cd /; touch x; true && make"};
    const struct rulebooks both =
        given("allow command cd * && make\ndeny command touch*\ndeny write /home/*/.ssh/*", "");

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (ruling(judge_command(both, cursor_of_string(commands[i]))) != RULE_DENY)
            fail_msg("%s", commands[i]);
    assert_int_equal(ruling(judge_command(both, cursor_of_string("echo touch"))), RULE_ALLOW);
    assert_int_equal(ruling(judge_write(both, "/", true)), RULE_DENY);
    assert_int_equal(ruling(judge_write(both, "/home/user", true)), RULE_DENY);
    assert_int_equal(ruling(judge_write(both, "/home/user/notes", true)), RULE_ALLOW);
}

static void add_random_rules(struct buffer *out)
{
    char pattern[4];

    for (size_t count = random_below(5); count > 0; count--) {
        random_text(pattern, sizeof pattern, "ab*");
        buffer_printf(out, "%s %s%s*\n", rule_action_name((enum rule_action)random_below(3)),
                      (const char *[]){"command ", "write /", "* a.test/"}[random_below(3)], pattern);
    }
}

static void own_rules_never_loosen(void **state)
{
    const struct attempt attempt = {.name = "a.test", .port = 443};
    char path[7] = "/";

    for (int i = 0; i < 3000; i++) {
        _auto_buffer_ struct buffer operators = {0}, own = {0};
        enum rule_action found[2][3];

        add_random_rules(&operators);
        add_random_rules(&own);
        random_text(path + 1, sizeof path - 1, "ab;");
        for (int with = 0; with < 2; with++) {
            const struct rulebooks both = given(buffer_text(&operators), with ? buffer_text(&own) : "");

            found[with][0] = ruling(judge_command(both, cursor_of_string(path + 1)));
            found[with][1] = ruling(judge_write(both, path, true));
            found[with][2] = ruling(judge_request(both, &attempt, "GET", cursor_of_string(path)));
        }
        for (int kind = 0; kind < 3; kind++)
            assert_true(found[1][kind] >= found[0][kind]);
    }
}

static void no_spelling_of_a_path_gets_round_a_rule(void **state)
{
    static const char *const paths[] = {
        "/v1/pay",   "/v1/pay/", "/V1/Pay",     "//v1//pay",       "/v1/./pay",           "/v1/%70ay",
        "/v1%2Fpay", "/v1\\pay", "/v1;a/pay;b", "/open/../v1/pay", "/open/%2e%2e/v1/pay", "/v1/pay#x"};
    static const char *const texts[] = {"deny GET a.test/v1/pay", "allow GET a.test/open/*\ndeny * a.test"};
    const struct attempt attempt = {.name = "a.test", .port = 443};

    for (size_t text = 0; text < ARRAY_SIZE(texts); text++) {
        const struct rulebooks both = given(texts[text], "");

        assert_int_equal(ruling(judge_request(both, &attempt, "GET", cursor_of_string("/open/"))),
                         RULE_ALLOW);
        for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
            if (ruling(judge_request(both, &attempt, "HEAD", cursor_of_string(paths[i]))) != RULE_DENY)
                fail_msg("%s under %s", paths[i], texts[text]);
    }
}

static void a_canary_is_found_once_wherever_the_pieces_are_cut(void **state)
{
    _auto_json_ json_t *list = json_pack("[[ss]]", "rule", "Planted-Value-123");
    _auto_(canaries_free) struct canaries canaries;
    char before[40], after[40];

    canaries_read(list, &canaries);
    for (int i = 0; i < 2000; i++) {
        _auto_buffer_ struct buffer plain = {0}, unbroken = {0}, encoded = {0}, tail = {0}, found = {0};
        bool is_there = random_below(2);

        random_text(before, sizeof before, "xyz");
        random_text(after, sizeof after, "xyz");
        buffer_printf(&plain, "%sPlanted-%salue-123%s", before, is_there ? "V" : "W", after);
        base64_encode(&unbroken, buffer_cursor(&plain));
        for (struct cursor rest = buffer_cursor(&unbroken); rest.size > 0; buffer_add_text(&encoded, "\r\n"))
            buffer_add_cursor(&encoded, cursor_take(&rest, 76));
        for (struct cursor rest = buffer_cursor(random_below(2) ? &plain : &encoded); rest.size > 0;)
            canaries_find(&canaries, &tail, cursor_take(&rest, 1 + random_below(20)), &found);
        assert_int_equal(found.size, is_there ? sizeof "rule" : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_agree_with_fnmatch),
        cmocka_unit_test(wrong_lines_are_named),
        cmocka_unit_test(each_piece_of_a_command_is_judged),
        cmocka_unit_test(shell_forms_and_folders_do_not_hide_what_is_denied),
        cmocka_unit_test(own_rules_never_loosen),
        cmocka_unit_test(no_spelling_of_a_path_gets_round_a_rule),
        cmocka_unit_test(a_canary_is_found_once_wherever_the_pieces_are_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
