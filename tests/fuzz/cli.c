/* What the command line reads of a sandbox's making: changes, contents, refs, listings and output. */
#include "pieces.h"

#include "base/typed.h"
#include "cli/client/remote_files.h"
#include "cli/template/progress.h"
#include "cli/workspace/patch.h"

/* For their readers, which would otherwise ask a server or run git. */
#include "cli/workspace/bundle.c"   /* NOLINT(bugprone-suspicious-include) */
#include "cli/workspace/changes.c"  /* NOLINT(bugprone-suspicious-include) */
#include "cli/workspace/contents.c" /* NOLINT(bugprone-suspicious-include) */

#define AN_ID "0123456789abcdef0123456789abcdef01234567"

static bool has_controls_but(struct cursor text, const char *allowed)
{
    for (uint8_t c; cursor_u8(&text, &c);)
        if ((c < ' ' || c == 0x7F) && (c == 0 || !strchr(allowed, c)))
            return true;
    return false;
}

/* No path leaves the workspace, no mode has a setuid bit, and a name stays on its line. */
static bool run_change(struct cursor input)
{
    _auto_changes_ struct changes changes = {.items = xcalloc(1, sizeof(struct change))};
    _auto_buffer_ struct buffer line = {0};
    _auto_json_ json_t *entry = NULL;
    struct error err = {0};

    if (!accepted(json_parse(input, &entry, &err) ?: add_listed(&changes, entry, &err), &err) ||
        changes.count == 0)
        return false;

    const struct change *change = changes.items;
    _auto_free_ char *closed = xasprintf("/%s/", change->path);
    require(!strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../"));
    require(((change->before.mode | change->after.mode) & 07000) == 0);
    require(!holds_objects(change->path) || text_after(change->path, ".git/objects/"));
    if (changes_choose(&changes, "") == 0)
        return true;
    require(!strcasestr(closed, "/.git/"));
    changes_format(&changes, 1, &line);
    require(!has_controls_but(cursor_of(line.data, line.size - 1), ""));
    return true;
}

static void sow_change(void)
{
    sow_json("{'path':'/workspace/a/\\n\\udbff\\udeff','change':'modified','type':'file','mode':2541,"
             "'oldType':'symlink','oldMode':511,'contentChanged':true}");
    sow_json("{'path':'/workspace/.git/objects/ab/cdef','change':'added','type':'directory','mode':493}");
}

static bool read_contents(struct pieces *input, struct buffer *account, const void *argument)
{
    _auto_(http_client_free) struct http_client call = {0};
    _auto_close_ int fd = memory_file(LITERAL(""));
    struct receiver receiver = {.call = &call, .fd = fd, .room = KIB};
    struct error err = {0};
    size_t size = 0;

    http_reader_init(&call.reader, &input->stream, HTTP_RESPONSE);
    if (http_read_head(&call.reader, &call.reply, &err) < 0)
        return false;
    for (int i = 0; i < 3; i++) {
        struct version version = {0};

        if (!accepted(receive_version(&receiver, &version, &err), &err))
            return false;
        require(version.mode == 0 || S_ISREG(version.mode) || S_ISDIR(version.mode) || S_ISLNK(version.mode));
        require((version.mode & 07000) == 0 && (size += version.bytes.size) <= KIB);
        buffer_add_u32(account, version.mode);
    }
    require(lseek(fd, 0, SEEK_CUR) == (off_t)size && lseek(fd, 0, SEEK_SET) == 0);
    return fd_read_all(fd, KIB, account) == 0;
}

static bool run_contents(struct cursor input)
{
    return same_however_cut(input, read_contents, NULL);
}

static void sow_contents(void)
{
    sow(LITERAL("HTTP/1.1 200 OK\r\n\r\n104755 3\na\nb120777 4\n../c40755 0\n"));
}

/* A path in .git, a NUL, and that file. What comes of it is written into git's own input. */
static bool run_refs(struct cursor input)
{
    _auto_free_ char *name = take_text(&input), *path = xasprintf(".git/%s", name);
    struct change change = {.path = path, .after = {S_IFREG, input}, .is_chosen = true};
    _auto_json_ json_t *refs = git_refs_inside(-1, &(struct changes){.items = &change, .count = 1});
    _auto_json_ json_t *listed = json_array();
    _auto_buffer_ struct buffer header = {0};
    const char *ref;
    json_t *id;

    buffer_add_text(&header, "# v3 git bundle\n@object-format=sha1\n-" AN_ID " a subject\n");
    json_object_foreach (refs, ref, id) {
        require(text_equal(ref, "HEAD") || text_after(ref, "refs/"));
        require(!has_controls_but(cursor_of_string(ref), "") && !strchr(ref, ' ') && !strstr(ref, ".."));
        require(strspn(json_string_value(id), HEX "ABCDEF") == json_string_length(id));
        buffer_printf(&header, "%s %s\n", json_string_value(id), ref);
    }
    add_bundled_refs(buffer_cursor(&header), listed);
    require(json_array_size(listed) == json_object_size(refs));
    return json_object_size(refs) > 0;
}

static void sow_refs(void)
{
    sow(LITERAL("packed-refs\0# pack-refs with: peeled\n" AN_ID " refs/tags/v1\n^" AN_ID "\n"));
    sow(LITERAL("refs/heads/a/b\0" AN_ID "\n"));
}

/* A new file's name, a NUL, and its bytes. Neither can pass for a line of the patch's own. */
static bool run_patch(struct cursor input)
{
    _auto_free_ char *path = take_text(&input);
    const struct change change = {.path = path, .before.bytes = LITERAL(""), .after = {S_IFREG, input}};
    _auto_buffer_ struct buffer patch = {0}, applied = {0};
    struct cursor rest, header, line;
    struct error err;

    require(patch_add(&change, &patch, &err) == 0);
    rest = buffer_cursor(&patch);
    require(!holds(rest, LITERAL("\ndiff --git ")));
    if (!cursor_until(&rest, LITERAL("\n@@ "), &header) || !cursor_field(&rest, '\n', &line))
        header = cursor_take(&rest, rest.size);
    require(!has_controls_but(header, "\n"));
    while (cursor_field(&rest, '\n', &line)) {
        if (cursor_accept(&line, "\\")) {
            buffer_truncate(&applied, applied.size - 1);
            continue;
        }
        require(cursor_accept(&line, "+"));
        buffer_printf(&applied, "%.*s\n", (int)line.size, line.data);
    }
    require(holds(input, LITERAL("\0")) || same_bytes(buffer_cursor(&applied), input));
    return true;
}

static void sow_patch(void)
{
    sow(LITERAL("a \"b\"\n\xFF\0one\r\n\\ two\ndiff --git a b"));
    sow(LITERAL("a.png\0\x89PNG\0\0"));
}

/* Entry by entry, it reads as jansson reads the whole. */
static bool run_listing(struct cursor input)
{
    _auto_json_ json_t *whole = NULL;
    struct remote_listing listing = {.unread = input};
    struct error err = {0};
    size_t count = 0;

    json_parse(input, &whole, &err);
    for (bool is_list = json_is_array(whole);; count++) {
        _auto_entry_ struct remote_entry entry = {0};
        const json_t *expected = json_array_get(whole, count);
        int r = remote_listing_next(&listing, &entry, &err);

        if ((is_list &= json_is_object(expected))) {
            _auto_buffer_ struct buffer name = {0};

            text_add_unicode_as_bytes(&name, cursor_of_string(json_get_text(expected, "name")));
            require(r == 1 && same_bytes(buffer_cursor(&name), buffer_cursor(&entry.name)));
        }
        if (r <= 0)
            return accepted(r, &err) && count > 0;
        require(entry.permissions <= 0777);
    }
}

static void sow_listing(void)
{
    sow_json(
        "[{'name':'}\\'{\\\\','mode':2541,'permissions':'-rw','metadata':{'a':'b'}},{'isSymlink':true}]");
}

/* A build's output cannot drive a terminal. */
static bool run_log(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    _auto_buffer_ struct buffer shown = {0};

    progress_add_lines(&shown, text);
    require(is_utf8(buffer_cursor(&shown)) && !has_controls_but(buffer_cursor(&shown), "\t\n"));
    return true;
}

static void sow_log(void)
{
    sow(LITERAL("\033[1;32mok\033[K\t10%\r\r20%\r\n\033]0;title\a\xC3\n"));
}

/* A value that was typed is a part of its line, and quotes keep all that is between them. */
static bool run_typed(struct cursor input)
{
    _auto_buffer_ struct buffer line = {0};

    typed_take_line(&input, &line);

    _auto_free_ char *quoted = xasprintf("\"%s\" # remark", buffer_text(&line));
    _auto_free_ char *value = typed_value(buffer_text(&line)), *unquoted = typed_value(quoted);
    require(!strpbrk(buffer_text(&line), "\r\n") && strstr(buffer_text(&line), value));
    require(strchr(buffer_text(&line), '"') || text_equal(unquoted, buffer_text(&line)));
    return true;
}

static void sow_typed(void)
{
    sow(LITERAL("\xEF\xBB\xBF'a # b'\xC2\xA0\t# remark\r\nc"));
}

FUZZ_TARGET(cli, 4000, {'c', run_change, sow_change}, {'f', run_contents, sow_contents},
            {'r', run_refs, sow_refs}, {'p', run_patch, sow_patch}, {'l', run_listing, sow_listing},
            {'b', run_log, sow_log}, {'t', run_typed, sow_typed})
