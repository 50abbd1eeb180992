#include "testing.h"

#include "base/memory.h"
#include "base/text.h"
#include "template/dockerfile/dockerfile.h"
#include "template/dockerfile/ignore.h"

#include <ctype.h>

#define _auto_dockerfile_ _auto_(dockerfile_free)

/* JSON with ` for ", which is easier to read in C. */
static json_t *json_of(const char *text)
{
    _auto_free_ char *copy = xstrdup(text);
    struct error err;
    json_t *value = NULL;

    for (char *c = copy; (c = strchr(c, '`'));)
        *c = '"';
    if (json_parse(cursor_of_string(copy), &value, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return value;
}

static void assert_same_json(const json_t *got, const json_t *expected)
{
    if (!json_equal(got, expected))
        fail_msg("got %s, not %s", got ? json_dumps(got, JSON_ENCODE_ANY) : "nothing",
                 json_dumps(expected, JSON_ENCODE_ANY));
}

/* A field that is expected to be null must be absent. */
static void assert_fields(const json_t *got, const char *fields)
{
    _auto_json_ json_t *expected = json_of(fields);
    const char *name;
    json_t *value;

    json_object_foreach (expected, name, value)
        assert_same_json(json_object_get(got, name) ?: json_null(), value);
}

/* Goes through the needed stages as a builder does. Gives {"actions", "settings"} of each, in order. */
static int build(struct cursor text, const char *args, const char *start, json_t **ret, struct error *err)
{
    _auto_json_ json_t *given = json_of(args), *stages = json_array();
    _auto_dockerfile_ struct dockerfile file = {0};

    int r = dockerfile_parse(text, given, NULL, &file, err);
    for (size_t i = 0; i < file.count && r == 0; i++) {
        const json_t *earlier = json_array_get(stages, (size_t)file.stages[i].from_stage);
        json_t *settings = earlier ? json_deep_copy(json_object_get(earlier, "settings")) : json_of(start);
        json_t *actions = NULL;

        r = dockerfile_actions(&file, i, settings, &actions, err);
        json_array_append_new(stages, json_pack("{so* so}", "actions", actions, "settings", settings));
    }
    *ret = take_pointer(&stages);
    return r;
}

static void check_with(const char *text, const char *args, const char *start, const char *last_action,
                       const char *settings)
{
    _auto_json_ json_t *stages = NULL;
    struct error err;

    if (build(cursor_of_string(text), args, start, &stages, &err) < 0)
        fail_msg("%s: %s", text, err.message);

    const json_t *stage = json_array_get(stages, json_array_size(stages) - 1);
    const json_t *actions = json_object_get(stage, "actions");
    assert_fields(json_array_get(actions, json_array_size(actions) - 1), last_action);
    assert_fields(json_object_get(stage, "settings"), settings);
}

static void check(const char *body, const char *last_action, const char *settings)
{
    _auto_free_ char *text = xasprintf("FROM a\n%s", body);

    check_with(text, "{}", "{`env`: {`PATH`: `/p`}}", last_action, settings);
}

static void assert_refused(struct cursor text, const char *message)
{
    struct dockerfile file;
    struct error err;

    if (dockerfile_parse(text, NULL, NULL, &file, &err) == 0)
        fail_msg("accepted, though expected: %s", message);
    assert_contains(err.message, message);
}

static void words_expand_as_in_docker(void **state)
{
    static const char *const cases[][2] = {
        {"a'b c'\"d e\"", "ab cd e"},
        {"a\\'b\\tc", "a'btc"},
        {"\"a\\tb\\\\c\\$d\\\"\"", "a\\tb\\c$d\""},
        {"'$V\\'", "$V\\"},
        {"\"'$V'\"", "'a/b/c.d.e'"},
        {"$.$1x$$$@$", "$.x$"},
        {"${U-x}${E-x}${E:-y}${U:-${U:-$K}}", "xy한국어"},
        {"${U+x}${E+y}${E:+z}${K:+w}", "yw"},
        {"${E?}${K:?}", "한국어"},
        {"$K어|$K—", "|한국어—"},
        {"${V#*/} ${V##*/} ${V%.*} ${V%%.*} ${V#x} ${V%}", "b/c.d.e c.d.e a/b/c.d a/b/c a/b/c.d.e a/b/c.d.e"},
        {"${K#?} ${K%?}", "국어 한국"},
        {"${V/./-} ${V//./-} ${V//\\//_} ${V/b*d/} ${V//*/x}", "a/b/c-d.e a/b/c-d-e a_b_c.d.e a/.e x"},
        {"${V#\\*}", "a/b/c.d.e"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_free_ char *text = xasprintf("FROM a\nENV V=a/b/c.d.e E= K=한국어\nUSER %s", cases[i][0]);
        _auto_json_ json_t *stages = NULL;
        struct error err;

        if (build(cursor_of_string(text), "{}", "{}", &stages, &err) < 0)
            fail_msg("%s: %s", cases[i][0], err.message);
        assert_string_equal(json_string_value(json_object_get(
                                json_object_get(json_array_get(stages, 0), "settings"), "user")),
                            cases[i][1]);
    }
}

static void plain_expansion_keeps_quotes_and_backslashes(void **state)
{
    _auto_json_ json_t *env = json_of("{`A`: `1`}");
    _auto_buffer_ struct buffer out = {0};
    struct error err;

    assert_int_equal(expand_variables("'$A' \"${A}\\n ${B:-it's} $1 $$ $(x) $B.", env, &out, &err), 0);
    assert_string_equal(buffer_text(&out), "'1' \"1\\n it's $1 $$ $(x) .");
    assert_int_equal(expand_variables("${B:?set B}", NULL, &out, &err), -EINVAL);
    assert_string_equal(err.message, "B: set B");
}

static void run_has_three_forms(void **state)
{
    check("USER u:g\nWORKDIR /a\nWORKDIR b/../c\nRUN echo  \"$x\" \\\n  # gone\n\n  y # kept",
          "{`kind`: `run`, `line`: 5, `text`: `RUN echo \\`$x\\` y # kept`, `user`: `u:g`, `workdir`: `/a/c`,"
          " `argv`: [`/bin/sh`, `-c`, `echo  \\`$x\\`   y # kept`], `env`: {`PATH`: `/p`}, `script`: null}",
          "{}");
    check("RUN [\"a\", \"$b\"]", "{`argv`: [`a`, `$b`], `user`: ``, `workdir`: ``}", "{}");
    check("SHELL [\"bash\", \"-ec\"]\nRUN [ -f x ]", "{`argv`: [`bash`, `-ec`, `[ -f x ]`]}", "{}");
    check("RUN a \\\\\nRUN b", "{`argv`: [`/bin/sh`, `-c`, `b`]}", "{}");
    check("RUN <<-E\n\ta $b \\\n\n# c\n\tE\n",
          "{`argv`: [`/bin/sh`, `-c`, `a $b \\\\\\n\\n# c\\n`], `text`: `RUN <<-E (a $b \\\\ ...)`}", "{}");
    check("RUN a <<A && b 3<< 'B'\n1\nA\n2\nB",
          "{`argv`: [`/bin/sh`, `-c`, `a <<A && b 3<< 'B'\\n1\\nA\\n2\\nB`]}", "{}");
    check("RUN <<E\n#!/usr/bin/env -S a b\nc\nE",
          "{`argv`: [`/usr/bin/env`, `-S a b`, `/dev/shm/hutch-script`], `script`: `#!/usr/bin/env -S a "
          "b\\nc\\n`}",
          "{}");
    check("RUN echo ' <<A' $((1 << 2)) <<<b\nUSER c", "{`kind`: `none`}", "{`user`: `c`}");
    check_with("# syntax=docker/dockerfile:1\n#Escape = `\nFROM a\nWORKDIR /a\\b`\nc", "{}", "{}",
               "{`kind`: `folder`, `path`: `/a\\\\bc`, `user`: ``}", "{}");
}

static void copy_resolves_its_paths(void **state)
{
    check("WORKDIR /w\nARG o=me\nCOPY --link --chown=$o:g --chmod=\"0640\" ./a/ /../b/*.c . .",
          "{`kind`: `copy`, `from`: null, `sources`: [`a`, `b/*.c`, `.`], `inline`: [], `to`: `/w/`,"
          " `owner`: `me:g`, `mode`: `0640`, `unpack`: false}",
          "{}");
    check("ADD [\"a b\", \"c d\"]", "{`sources`: [`a b`], `to`: `/c d`, `unpack`: true, `mode`: ``}", "{}");
    check("COPY --from=img:1 a /b/.", "{`from`: `img:1`, `to`: `/b/`}", "{}");
    check("FROM b AS Two\nFROM c\nCOPY --from=TWO a /", "{`from`: 1, `to`: `/`}", "{}");
    check("FROM b\nCOPY --from=0 a /", "{`from`: 0}", "{}");
    check("COPY <<A x <<-\"B\" /d/\n'$PATH' \\$y\nA\n\t$PATH\nB",
          "{`sources`: [`x`], `inline`: [{`name`: `A`, `content`: `'/p' $y\\n`},"
          " {`name`: `B`, `content`: `$PATH\\n`}]}",
          "{}");
}

static void variables_have_dockers_scopes(void **state)
{
    check("ENV a=1\nENV a=2 b=$a c=\"x y\" d=x\\ y\nENV e  f=g  \"h\"", "{}",
          "{`env`: {`PATH`: `/p`, `a`: `2`, `b`: `1`, `c`: `x y`, `d`: `x y`, `e`: `f=g  h`}}");
    check_with("ARG g=1 h=2 i\nFROM a\nARG g i j=$g k=0 TARGETOS\nRUN x",
               "{`k`: `$v`, `z`: `9`, `no_proxy`: `n`}", "{`env`: {`PATH`: `/p`}}",
               "{`env`: {`PATH`: `/p`, `g`: `1`, `j`: `1`, `k`: `$v`, `TARGETOS`: `linux`, `no_proxy`: `n`,"
               " `NO_PROXY`: `n`}}",
               "{`env`: {`PATH`: `/p`}, `args`: null}");
    check("ARG x=1 y=1\nENV y=2\nFROM a\nRUN x", "{`env`: {`PATH`: `/p`}}", "{}");
    check("FROM a AS one\nARG x=1 y=1\nENV y=2\nFROM one\nRUN x",
          "{`env`: {`PATH`: `/p`, `x`: `1`, `y`: `2`}}", "{`env`: {`PATH`: `/p`, `y`: `2`}, `args`: null}");
    check_with("FROM a\nENV PATH=/x:$PATH", "{}", "{}", "{}",
               "{`env`: {`PATH`: `/x:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin`}}");
    check_with("FROM a\nLABEL \"a b\"=${H:?}", "{}", "{`env`: {`H`: `h`}, `labels`: {`c`: `d`}}", "{}",
               "{`labels`: {`a b`: `h`, `c`: `d`}}");
}

static void entrypoint_resets_only_an_inherited_cmd(void **state)
{
    check_with("FROM a\nENTRYPOINT e", "{}", "{`cmd`: [`c`]}", "{}",
               "{`cmd`: null, `entrypoint`: [`/bin/sh`, `-c`, `e`]}");
    check("CMD [\"c\"]\nENTRYPOINT []\nEXPOSE 80\nMAINTAINER m\nhealthcheck none", "{`kind`: `none`}",
          "{`cmd`: [`c`], `entrypoint`: []}");
}

static void only_what_the_target_needs_counts(void **state)
{
    struct cursor text = cursor_of_string("ARG v=1\n"
                                          "FROM --platform=$BUILDPLATFORM img:$v AS One\nCOPY <<E /e\nE\n"
                                          "FROM --platform=linux/mips other AS unused\nCOPY a b\n"
                                          "FROM scratch AS files\nCOPY --from=img:2 a b\n"
                                          "FROM one AS last\nCOPY --from=files a b\n"
                                          "FROM last\nCOPY a b\n");
    _auto_json_ json_t *args = json_of("{`v`: `2`}"), *images = json_of("[`img:2`]");
    _auto_dockerfile_ struct dockerfile file = {0}, whole = {0};
    struct error err;

    assert_int_equal(dockerfile_parse(text, args, "LAST", &file, &err), 0);
    assert_int_equal(file.count, 5);
    assert_int_equal(file.target, 3);
    assert_int_equal(file.step_count, 6);
    assert_false(file.uses_context);
    assert_same_json(file.images, images);
    for (size_t i = 0; i < file.count; i++)
        assert_int_equal(file.stages[i].is_needed, i != 1 && i != 4);
    assert_string_equal(file.stages[0].from, "img:2");
    assert_string_equal(file.stages[0].name, "one");
    assert_null(file.stages[3].from);
    assert_int_equal(file.stages[3].from_stage, 0);
    assert_int_equal(file.stages[3].line, 9);
    assert_string_equal(file.stages[3].text, "FROM one AS last");

    assert_int_equal(dockerfile_parse(text, NULL, "unused", &whole, &err), -EINVAL);
    assert_contains(err.message, "line 5: --platform=linux/mips is not supported");
    assert_int_equal(dockerfile_parse(text, NULL, "none", &whole, &err), -EINVAL);
    assert_contains(err.message, "no stage none");
    assert_int_equal(dockerfile_parse(text, NULL, "", &whole, &err), 0);
    assert_true(whole.uses_context);
}

static void refusals_name_the_line_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"VOLUME /a", "line 2: VOLUME is not supported: remove it"},
        {"\n# c\nstopsignal 9", "line 4: STOPSIGNAL is not"},
        {"HEALTHCHECK --interval=1s CMD a", "line 2: HEALTHCHECK is not"},
        {"ONBUILD RUN a", "line 2: ONBUILD is not"},
        {"RUN \\\n --mount=type=cache,target=/a b", "line 2: RUN --mount is not"},
        {"RUN --network=none a", "line 2: RUN --network is not"},
        {"ADD --from=a b c", "line 2: ADD --from is not"},
        {"ADD https://example.com/a /a", "line 2: a URL"},
        {"ARG u=git@example.com:a.git\nADD $u /a", "line 3: a URL or a git"},
        {"COPY --chmod=u+x a b", "line 2: --chmod=u+x"},
        {"COPY --chmod=17777 a b", "line 2: --chmod=17777"},
        {"COPY --chown a b", "line 2: --chown has no value"},
        {"COPY --link --link a b", "line 2: --link is given twice"},
        {"COPY --from=$a b c", "line 2: --from takes no variables"},
        {"COPY --from=0 a b", "line 2: --from=0 is not an earlier stage"},
        {"COPY --from=b a b\nFROM a AS b", "line 2: --from=b is not an earlier stage"},
        {"COPY a", "line 2: COPY needs a source"},
        {"COPY a <<E\nE", "line 2: a heredoc cannot be the destination"},
        {"COPY <<../E /a/\n../E", "line 2: \"../E\" cannot be the name"},
        {"CPOY a b", "line 2: unknown instruction CPOY: the nearest is COPY"},
        {"RUN a\n  && b", "line 3: unknown instruction &&: if it continues"},
        {"RUN []", "line 2: RUN needs a command"},
        {"RUN <<E\na\n E", "line 2: the heredoc never ends"},
        {"CMD [\"a\", 1]", "line 2: item 2 of the array"},
        {"SHELL bash -c", "line 2: SHELL needs a JSON array"},
        {"ENV a", "line 2: a has no value"},
        {"ENV a=b c", "line 2: c is not NAME=VALUE"},
        {"ENV a='b", "line 2: a closing ' is missing"},
        {"ENV a=${b:-c", "line 2: a closing } is missing"},
        {"ENV a=${b:1}", "line 2: ${b must go on"},
        {"ENV a=${}", "line 2: ${ is not followed by a name"},
        {"FROM a b", "line 2: FROM takes"},
        {"FROM a AS 1b", "line 2: 1b cannot name a stage"},
        {"ARG b=c\nFROM $b", "line 3: $b expands to nothing"},
        {"# caf\xE9\nRUN a \\\n caf\xE9", "line 4: the byte 0xE9 is not UTF-8"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_free_ char *text = xasprintf("FROM a\n%s\n", cases[i][0]);

        assert_refused(cursor_of_string(text), cases[i][1]);
    }
    assert_refused(cursor_of_string("# only this"), "no FROM");
    assert_refused(cursor_of_string("RUN a"), "line 1: only ARG may come before");
    assert_refused(cursor_of_string("#syntax=other/one\nFROM a"), "line 1: the syntax other/one");
    assert_refused(cursor_of_string("#escape=`\n#escape=`\nFROM a"), "line 2: a second escape");
    assert_refused(cursor_of("FROM a\nRUN \0", 12), "line 2: there is a NUL");
    assert_refused(cursor_of("\xFF\xFE#\0", 4), "UTF-16");
    assert_refused(cursor_of("F\0R\0", 4), "UTF-16");
}

static void costs_are_bounded(void **state)
{
    static const struct {
        const char *start, *repeated;
        size_t count;
        const char *message;
    } cases[] = {
        {"", "#", MIB, "larger than 1 MiB"},
        {"RUN ", "ab\\\n", 70000, "longer than 128 KiB"},
        {"", "USER a\n", 1000, "more than 1000 instructions"},
        {"EXPOSE ", "1 ", 20000, "20000 arguments"},
        {"", "FROM a\n", 100, "more than 100 stages"},
        {"ENV a=1\n", "ENV a=$a$a\n", 26, "expand to too much"},
        {"ENV a=11\n", "ENV a=${a//1/$a}\n", 5, "expand to too much"},
        {"USER ", "${a:-", 17, "nested more than 16"},
        {"", "WORKDIR aaaaaaaaaa\n", 400, "longer than 4095"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_buffer_ struct buffer text = {0};

        buffer_printf(&text, "FROM a\n%s", cases[i].start);
        for (size_t j = 0; j < cases[i].count; j++)
            buffer_add_text(&text, cases[i].repeated);
        assert_refused(buffer_cursor(&text), cases[i].message);
    }
}

/* "~" marks where a line may be continued. */
static const char *const sample[] = {
    "ARG ~v=1",
    "FROM ~img:$v ~AS one",
    "ENV a=\"x ~y\" ~b=${v:-é}",
    "RUN a ~&& b~c",
    "RUN ~<<E\n#!/bin/sh\n\n# a \\\nE",
    "FROM one",
    "WORKDIR /~w",
    "COPY ~--from=one ~--chmod=755 a ~b/",
    "COPY <<-E ~/e\n\t$a\n\tE",
    "RUN [\"a\", ~\"b\"]",
    "CMD c ~d",
};

static void spell(struct buffer *out, bool plainly)
{
    static const char *const fillers[] = {"", "", "\n", " \t\n", "# a \\\n", "  # caf\xE9\n"};
    _auto_buffer_ struct buffer text = {0};
    size_t crlf = plainly ? 0 : random_below(3); /* never, sometimes, always */

    for (size_t i = 0; i < ARRAY_SIZE(sample); i++) {
        size_t keyword_size = plainly ? 0 : strcspn(sample[i], " ");

        if (!plainly)
            buffer_printf(&text, "%s%s", fillers[random_below(ARRAY_SIZE(fillers))],
                          random_below(2) ? "\t " : "");
        for (const char *c = sample[i]; *c; c++) {
            if (*c != '~')
                buffer_add_u8(&text,
                              (size_t)(c - sample[i]) < keyword_size && random_below(2) ? tolower(*c) : *c);
            else if (!plainly && random_below(2))
                buffer_printf(&text, "\\%s\n%s", random_below(2) ? " " : "",
                              fillers[random_below(ARRAY_SIZE(fillers))]);
        }
        buffer_add_text(&text, "\n");
    }
    buffer_truncate(&text, text.size - (plainly ? 0 : random_below(2)));
    buffer_add_text(out, !plainly && random_below(2) ? "\xEF\xBB\xBF" : "");
    for (size_t i = 0; i < text.size; i++) {
        buffer_add_text(out, text.data[i] == '\n' && random_below(2) < crlf ? "\r" : "");
        buffer_add_u8(out, text.data[i]);
    }
}

static json_t *build_sample(bool plainly)
{
    _auto_buffer_ struct buffer text = {0};
    json_t *stages, *stage, *action;
    struct error err;
    size_t i, j;

    spell(&text, plainly);
    if (build(buffer_cursor(&text), "{}", "{}", &stages, &err) < 0)
        fail_msg("%s: %s", buffer_text(&text), err.message);
    json_array_foreach (stages, i, stage)
        json_array_foreach (json_object_get(stage, "actions"), j, action)
            json_object_del(action, "line");
    return stages;
}

static void every_spelling_gives_the_same_actions(void **state)
{
    _auto_json_ json_t *expected = build_sample(true);

    assert_int_equal(json_array_size(expected), 2);
    for (int round = 0; round < 300; round++) {
        _auto_json_ json_t *got = build_sample(false);

        assert_same_json(got, expected);
    }
}

static void damaged_text_is_refused_or_gives_valid_json(void **state)
{
    static const char signs[] = "\"'\\${}<-=#%/:[],\n ";
    size_t accepted = 0;

    for (int round = 0; round < 1500; round++) {
        _auto_buffer_ struct buffer text = {0};
        _auto_json_ json_t *stages = NULL;
        struct error err;

        spell(&text, round % 2);
        if (round % 3 == 0)
            damage(&text);
        text.data[random_below(text.size)] = (uint8_t)signs[random_below(sizeof signs - 1)];
        if (build(buffer_cursor(&text), "{}", "{}", &stages, &err) < 0) {
            assert_true(text_after(err.message, "line ") || strstr(err.message, "no FROM"));
            continue;
        }
        assert_true(json_dumpb(stages, NULL, 0, 0) > 0);
        accepted++;
    }
    assert_in_range(accepted, 100, 1400);
}

static void dockerignore_follows_dockers_rules(void **state)
{
    static const struct {
        const char *rules, *excluded, *kept;
    } cases[] = {
        {"a", "a a/b", "ab b/a"},
        {"\xEF\xBB\xBF/a/ \r\n#b\r\n\r\n ./c//d/../e\r\n #f", "a c/e #f", "#b b c c/d"},
        {"*.c", "a.c .c a.c/b", "d/a.c a.cc"},
        {"*/t?", "a/t1 a/té", "t1 a/b/t1 a/t a/t/1"},
        {"**/*.c", "a.c a/b/c.c", "a.h"},
        {"**/a", "a b/a b/c/a/d", "ba b/ca"},
        {"a/**", "a/b a/b/c", "a ab"},
        {"a/**/b", "a/b a/x/y/b", "a/xb ab"},
        {"**.log", "a.log d/a.log", "a.logs"},
        {"**", "a a/b", ""},
        {"[a-c^]x\n[^a-y]z", "bx ^x zz", "dx az"},
        {"\\*\na+(b).$", "* a+(b).$", "a aa(b).$"},
        {"*.md\n! R*.md\nR-secret.md", "a.md R-secret.md", "R.md"},
        {"*\n!src\nsrc/**/*.o", "a a/src src/x/a.o", "src src/a.c"},
        {"!a/b\na", "a a/b", "b"},
        {".\n/", "", "a .a"},
        {"*a*a*a*a*a*a*a*a*a*a*a*a*b", "", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_json_ json_t *rules = NULL;

        assert_int_equal(ignore_parse(cursor_of_string(cases[i].rules), &rules, &err), 0);
        for (int excluded = 0; excluded < 2; excluded++) {
            struct cursor rest = cursor_of_string(excluded ? cases[i].excluded : cases[i].kept), word;

            while (cursor_field(&rest, ' ', &word)) {
                _auto_free_ char *path = xmemdup(word.data, word.size);

                if (ignore_excludes(rules, path) != excluded)
                    fail_msg("%s is judged wrongly by %s", path, cases[i].rules);
            }
        }
    }
}

static void dockerignore_knows_where_to_look_and_what_is_wrong(void **state)
{
    _auto_json_ json_t *rules = NULL;
    struct error err;

    _auto_json_ json_t *of_old_mac = NULL;
    _auto_(dockerfile_free) struct dockerfile file = {0};

    assert_int_equal(ignore_parse(cursor_of_string("a\rb\r"), &of_old_mac, &err), 0);
    assert_true(ignore_excludes(of_old_mac, "b"));
    assert_int_equal(dockerfile_parse(cursor_of_string("# a\rFROM b\rRUN c\r"), NULL, NULL, &file, &err), 0);
    assert_int_equal(file.step_count, 2);
    assert_int_equal(ignore_parse(cursor_of_string("a\n[b"), &rules, &err), -EINVAL);
    assert_contains(err.message, "line 2: [b is not a valid pattern");
    assert_int_equal(ignore_parse(cursor_of_string("!"), &rules, &err), -EINVAL);
    assert_int_equal(ignore_parse(cursor_of("a\0\n\0", 4), &rules, &err), -EINVAL);
    assert_contains(err.message, "UTF-16");

    assert_int_equal(ignore_parse(cursor_of_string("*\n!a/b/c\n!d*/e"), &rules, &err), 0);
    assert_true(ignore_has_exception_in(rules, "a/b"));
    assert_true(ignore_has_exception_in(rules, "dd"));
    assert_false(ignore_has_exception_in(rules, "a/bb"));
    assert_false(ignore_has_exception_in(rules, "x"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_expand_as_in_docker),
        cmocka_unit_test(plain_expansion_keeps_quotes_and_backslashes),
        cmocka_unit_test(run_has_three_forms),
        cmocka_unit_test(copy_resolves_its_paths),
        cmocka_unit_test(variables_have_dockers_scopes),
        cmocka_unit_test(entrypoint_resets_only_an_inherited_cmd),
        cmocka_unit_test(only_what_the_target_needs_counts),
        cmocka_unit_test(refusals_name_the_line_and_the_cause),
        cmocka_unit_test(costs_are_bounded),
        cmocka_unit_test(every_spelling_gives_the_same_actions),
        cmocka_unit_test(damaged_text_is_refused_or_gives_valid_json),
        cmocka_unit_test(dockerignore_follows_dockers_rules),
        cmocka_unit_test(dockerignore_knows_where_to_look_and_what_is_wrong),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
