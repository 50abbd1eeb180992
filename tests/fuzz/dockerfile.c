/* Dockerfiles, and the patterns and lists that choose a build's files or a workspace's. */
#include "fuzz.h"

#include "cli/workspace/git_index.h"
#include "cli/workspace/git_names.h"
#include "template/dockerfile/dockerfile.h"
#include "template/dockerfile/ignore.h"

/* The paths that its rules come from are on disk. */
#include "cli/workspace/gitignore.c" /* NOLINT(bugprone-suspicious-include) */

static void require_sound_copy(const json_t *action, size_t stage)
{
    const json_t *from = json_object_get(action, "from"), *source;
    size_t i;

    require(*json_get_text(action, "to") == '/');
    require(!json_is_integer(from) || (size_t)json_integer_value(from) < stage);
    json_array_foreach (json_object_get(action, "sources"), i, source) {
        _auto_free_ char *path = xasprintf("/%s/", json_string_value(source));

        require(!strstr(path, "/../") && !strstr(path, "//"));
    }
}

/* Gives the actions of each stage, or NULL. */
static json_t *plan(struct cursor text)
{
    _auto_(dockerfile_free) struct dockerfile file = {0};
    _auto_json_ json_t *args = json_pack("{ss}", "GIVEN", "a b/c.tar.gz"), *stages = json_array();
    struct error err = {0};

    if (!accepted(dockerfile_parse(text, args, NULL, &file, &err), &err))
        return NULL;
    require(file.target < file.count && file.stages[file.target].is_needed);
    for (size_t stage = 0; stage < file.count; stage++) {
        _auto_json_ json_t *settings = json_pack("{s{ss}}", "env", "PATH", "/usr/bin:/bin");
        json_t *actions, *action;
        size_t i;

        if (!file.stages[stage].is_needed)
            continue;
        require(file.stages[stage].from_stage < (int)stage);
        if (!accepted(dockerfile_actions(&file, stage, settings, &actions, &err), &err))
            return NULL;
        require(json_array_size(actions) == file.stages[stage].end - file.stages[stage].first);
        json_array_foreach (actions, i, action)
            if (text_equal(json_get_text(action, "kind"), "copy"))
                require_sound_copy(action, stage);
        json_array_append_new(stages, json_pack("[oO]", actions, settings));
    }
    require_sound_json(stages);
    return take_pointer(&stages);
}

/* Such a file is refused, and no editor would put UTF-8's mark before it. */
static bool may_be_utf16(struct cursor text)
{
    struct cursor start = cursor_take(&text, 4);

    return holds(start, LITERAL("\0")) || starts_with(start, LITERAL("\xFF\xFE")) ||
           starts_with(start, LITERAL("\xFE\xFF"));
}

static bool run_dockerfile(struct cursor input)
{
    _auto_buffer_ struct buffer saved = {0};
    _auto_json_ json_t *stages = plan(input), *again = NULL;

    if (!may_be_utf16(input) && add_as_saved(&saved, input)) {
        again = plan(buffer_cursor(&saved));
        require(stages ? json_equal(stages, again) : !again);
    }
    return stages;
}

static void sow_dockerfile(void)
{
    sow(LITERAL(
        "# syntax=docker/dockerfile:1\nARG BASE=debian:12\nFROM --platform=linux/amd64 $BASE AS Build\n"
        "WORKDIR src\nRUN make \\\n  # a remark\n  all\nFROM build\nUSER 1:2\n"
        "COPY --from=0 --chown=a:b --chmod=755 /src/*.o ../x ./\n"));
    sow(LITERAL("FROM scratch\nARG GIVEN E=\nENV A=\"a $GIVEN\" B='$x' C=\\ ${E:-d}${A:+e}\nENV D f g\n"
                "LABEL a=${GIVEN#*/} b=${GIVEN%%.*} c=${GIVEN//a/?} d=${GIVEN##?} e=${GIVEN:?no}\n"));
    sow(LITERAL(
        "FROM a\nSHELL [\"bash\", \"-c\"]\nRUN [\"echo\", \"\\u00e9\"]\nCMD run it\nENTRYPOINT [\"a\"]\n"
        "EXPOSE 80/tcp\nHEALTHCHECK NONE\nMAINTAINER me\nADD [\"a b.tar\", "
        "\"/c/\"]\n"));
    sow(LITERAL("FROM a\nRUN <<END\n#!/bin/sh\necho $PATH\nEND\nRUN cat <<-'A' >f <<B\n\tone\n\tA\ntwo\nB\n"
                "COPY <<END /etc/f\n$PATH\nEND\n"));
    sow(LITERAL("# escape=`\nFROM a\nRUN a `\n b\nCOPY --link --from=b:1 c d\n"));
}

static json_t *read_ignore(struct cursor text)
{
    struct error err = {0};
    json_t *rules;

    return accepted(ignore_parse(text, &rules, &err), &err) ? rules : NULL;
}

/* A .dockerignore, a NUL, and a folder's path. */
static bool run_dockerignore(struct cursor input)
{
    _auto_free_ char *text = take_text(&input), *folder = take_text(&input),
                     *inside = xasprintf("%s/file", folder);
    _auto_json_ json_t *rules = read_ignore(cursor_of_string(text)), *again = NULL;
    _auto_buffer_ struct buffer saved = {0};

    if (add_as_saved(&saved, cursor_of_string(text))) {
        again = read_ignore(buffer_cursor(&saved));
        require(rules ? json_equal(rules, again) : !again);
    }
    if (!rules || !ignore_excludes(rules, folder))
        return false;
    /* Such a folder is not entered at all. */
    require(ignore_has_exception_in(rules, folder) || ignore_excludes(rules, inside));
    return true;
}

static void sow_dockerignore(void)
{
    sow(LITERAL("# remark\n**/node_modules\n/a/../[b-d^]?\\*\n**.log\n!src/**/keep\n\0src/x/node_modules"));
}

/* A .gitignore, a NUL, and a path. */
static bool run_gitignore(struct cursor input)
{
    _auto_free_ char *text = take_text(&input), *name = take_text(&input), *path = xasprintf("/%s", name);
    _auto_(gitignore_free) struct gitignore *level = xcalloc(1, sizeof *level);

    level->path_size = 1;
    for (struct cursor rest = cursor_of_string(text), line; cursor_field(&rest, '\n', &line);)
        add_rule(level, line);
    bool is_left_out = gitignore_leaves_out(level, path, true);

    /* The last rule that matches decides, and git's own folder always stays. */
    require(!gitignore_leaves_out(level, "/.git", true));
    add_rule(level, LITERAL("!*"));
    require(!gitignore_leaves_out(level, path, false));
    require(path_passes_git(path) || !strcasestr(path, "/.git/"));
    return is_left_out;
}

static void sow_gitignore(void)
{
    sow(LITERAL("*.o \r\n!keep\\ \n/a/**/[b-d]?/\nx\\/y\n\0a/.GIT. /git~1/\xE2\x80\x8C/cc"));
}

static bool run_git_index(struct cursor input)
{
    _auto_json_ json_t *paths = git_index_paths(input);
    const char *path;
    json_t *value;

    json_object_foreach (paths, path, value) {
        const char *slash = strrchr(path, '/');

        require(!slash || slash == path || json_object_getn(paths, path, (size_t)(slash - path)));
    }
    return paths;
}

static void sow_git_index(void)
{
    static const uint8_t facts[60];

    for (uint8_t version = 2; version <= 4; version += 2) {
        struct buffer seed = {0};

        buffer_add(&seed, (uint8_t[]){'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, 2}, 12);
        buffer_add(&seed, facts, sizeof facts);
        buffer_add_cursor(&seed, version == 2 ? LITERAL("\0\11src/a/b.c\0") : LITERAL("\0\11\0src/a/b.c\0"));
        buffer_add(&seed, facts, sizeof facts);
        buffer_add_cursor(&seed, version == 2 ? LITERAL("\0\11src/a/b.h\0") : LITERAL("\0\11\1h\0"));
        sow_buffer(&seed);
    }
}

FUZZ_TARGET(dockerfile, 1000, {'d', run_dockerfile, sow_dockerfile})
FUZZ_TARGET(ignore, 4000, {'d', run_dockerignore, sow_dockerignore}, {'g', run_gitignore, sow_gitignore},
            {'i', run_git_index, sow_git_index})
