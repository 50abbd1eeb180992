/* What differs between a sandbox's files and a snapshot's or its template's. An aide has both trees. */
#include "api/native/handlers.h"

#include "api/e2b/handlers.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/aide.h"
#include "sandbox/travel.h"

#include <sys/stat.h>

#define BEFORE "/mnt/a"
#define AFTER "/mnt/b"
#define TEMPLATE "/mnt/template"
#define CHANGES_MAX 100000
#define TEXT_SIZE_MAX (16 * MIB)
#define ONE_PATCH_MS 20000

struct diff {
    struct aide aide;
    const json_t *volumes;
    struct buffer changes; /* the items of a JSON array */
    size_t count;
    bool wants_patch;
    struct buffer patch;
    bool is_truncated;
};

static void diff_free(struct diff *diff)
{
    aide_stop(&diff->aide);
    buffer_free(&diff->changes);
    buffer_free(&diff->patch);
}

/* As git writes it, which `patch` reads too. */
static void add_label(struct buffer *arguments, char side, const char *path, bool exists)
{
    bool is_plain = true;

    for (const char *c = path; *c; c++)
        is_plain &= *c > ' ' && *c < 0x7F && *c != '"' && *c != '\\';
    buffer_add_text(arguments, "--label=");
    if (!exists || is_plain) {
        buffer_printf(arguments, "%.*s%s%c", exists, &side, exists ? path : "/dev/null", 0);
        return;
    }
    buffer_printf(arguments, "\"%c", side);
    for (const uint8_t *c = (const uint8_t *)path; *c; c++)
        buffer_printf(arguments, *c < ' ' || *c >= 0x7F || *c == '"' || *c == '\\' ? "\\%03o" : "%c", *c);
    buffer_add_string(arguments, "\"");
}

static int add_patch(struct diff *diff, const struct difference *difference, struct error *err)
{
    bool was_file = S_ISREG(difference->mode_before), is_file = S_ISREG(difference->mode_after);
    _auto_buffer_ struct buffer arguments = {0}, encoded = {0}, text = {0};
    _auto_call_ struct guest_call call = {0};
    struct command_exit exit = {.signal = 1};
    struct guest_message message;

    if ((!was_file && !is_file) || !difference->content_differs || diff->is_truncated)
        return 0;
    buffer_add(&arguments, "diff\0-u", sizeof "diff\0-u");
    add_label(&arguments, 'a', difference->path, was_file);
    add_label(&arguments, 'b', difference->path, is_file);
    buffer_printf(&arguments, "%s%s%c%s%s%c", was_file ? BEFORE : "/dev/null",
                  was_file ? difference->path : "", 0, is_file ? AFTER : "/dev/null",
                  is_file ? difference->path : "", 0);
    command_encode(&encoded, &(struct command){.user = "root",
                                               .arguments = buffer_cursor(&arguments),
                                               .timeout_ms = ONE_PATCH_MS});

    int r = guest_call_open(&call, diff->aide.channel, GUEST_START, buffer_cursor(&encoded), err);
    while (r >= 0 && diff->patch.size + text.size <= TEXT_SIZE_MAX &&
           (r = guest_call_receive(&call, &message, err)) > 0) {
        if (message.kind == DATA_STDOUT)
            buffer_add_cursor(&text, message.payload);
        else if (message.kind == DATA_EXITED)
            command_exit_decode(message.payload, &exit);
    }
    if (r >= 0 && exit.code == 127)
        return error_set(err, -ENOSYS, "a patch needs the program diff, which the template lacks");
    /* Whole files only, so that what there is still applies. */
    if (exit.signal == 0 && exit.code <= 1)
        buffer_add_cursor(&diff->patch, buffer_cursor(&text));
    else
        diff->is_truncated = true;
    return MIN_OF(r, 0);
}

static void add_change(struct diff *diff, const struct difference *difference)
{
    uint32_t mode = difference->mode_after ?: difference->mode_before;
    _auto_json_ json_t *change = json_pack("{so ss ss}", "path", json_text(difference->path), "change",
                                           !difference->mode_before  ? "added"
                                           : !difference->mode_after ? "deleted"
                                                                     : "modified",
                                           "type",
                                           S_ISREG(mode)   ? "file"
                                           : S_ISDIR(mode) ? "directory"
                                           : S_ISLNK(mode) ? "symlink"
                                                           : "other");

    buffer_add_text(&diff->changes, diff->count++ > 0 ? "," : "");
    json_write(&diff->changes, change);
}

/* Such folders are made for the mount, and not by the sandbox. */
static bool leads_to_volume(const struct diff *diff, const struct difference *difference)
{
    for (size_t i = 0; i < json_array_size(diff->volumes); i++) {
        const char *path = json_string_value(json_object_get(json_array_get(diff->volumes, i), "path"));
        const char *rest = text_after(path, difference->path);

        if (rest && (!*rest || *rest == '/') && !difference->mode_before)
            return true;
    }
    return false;
}

static int compare(struct diff *diff, struct error *err)
{
    static const char trees[] = BEFORE "\0" AFTER "\0" TEMPLATE;
    _auto_call_ struct guest_call call = {0};
    struct difference difference;
    struct guest_message message;
    int r = guest_call_open(&call, diff->aide.channel, GUEST_COMPARE, cursor_of(trees, sizeof trees), err);

    while (r >= 0 && (r = guest_call_receive(&call, &message, err)) > 0) {
        if (message.kind != DATA_DIFFERENCE || !difference_decode(message.payload, &difference))
            return guest_talks_nonsense(err);
        if (leads_to_volume(diff, &difference))
            continue;
        if (diff->count == CHANGES_MAX || diff->changes.size > TEXT_SIZE_MAX) {
            diff->is_truncated = true;
            return 0;
        }
        add_change(diff, &difference);
        r = diff->wants_patch ? add_patch(diff, &difference, err) : 0;
    }
    return r;
}

static int reply_with_diff(struct request *request, struct diff *diff)
{
    _auto_json_ json_t *patch = diff->wants_patch ? json_bytes(buffer_cursor(&diff->patch)) : NULL;
    _auto_buffer_ struct buffer end = {0};

    buffer_free(&diff->patch);
    buffer_printf(&end, "],\"truncated\":%s%s", diff->is_truncated ? "true" : "false",
                  patch ? ",\"patch\":" : "");
    if (patch)
        json_write(&end, patch);
    buffer_add_text(&end, "}");
    http_reply_start(request->http, 200, "application/json", HTTP_LENGTH_UNKNOWN);
    return replied(http_write(&request->http->reply, cursor_of_string("{\"changes\":["))
                       ?: http_write(&request->http->reply, buffer_cursor(&diff->changes))
                       ?: http_write_last(&request->http->reply, buffer_cursor(&end)));
}

int handle_diff(struct request *request, struct error *err)
{
    const char *name = query_get(&request->query, "snapshot") ?: "",
               *patch = query_get(&request->query, "patch");
    struct attachment trees[] = {{.kind = ATTACH_TEMPLATE, .path = BEFORE},
                                 {.kind = ATTACH_SNAPSHOT, .path = AFTER},
                                 {.kind = ATTACH_TEMPLATE, .path = TEMPLATE}};
    _auto_snapshot_ struct snapshot *before = NULL, *now = NULL;
    _auto_(diff_free) struct diff diff = {.volumes = request->sandbox->options.volumes};

    if (patch && !units_parse_bool(patch, &diff.wants_patch))
        return error_set(err, -EINVAL, "patch must be true or false");
    if ((*name && (find_snapshot(request, name, &before, err) < 0 ||
                   check_files_fit(before, request->sandbox->isolation, UINT64_MAX, err) < 0)) ||
        sandbox_snapshot(request->sandbox, false, false, &now, err) < 0)
        return err->code;
    if (before && template_tree(before->from) != template_tree(now->from))
        return error_set(err, -EINVAL,
                         "the snapshot is of another template than the sandbox: name one of the same");
    if (before) {
        trees[0].kind = ATTACH_SNAPSHOT;
        text_copy(trees[0].id, sizeof trees[0].id, before->id);
    }
    text_copy(trees[1].id, sizeof trees[1].id, now->id);
    for (size_t i = 0; i < ARRAY_SIZE(trees); i++)
        text_copy(trees[i].tree, sizeof trees[i].tree, template_tree(now->from)->id);
    http_cancel_on_hangup(request->http);
    if (aide_start(&diff.aide, request->sandbox->isolation, now->from, trees, ARRAY_SIZE(trees), err) < 0 ||
        compare(&diff, err) < 0)
        return aide_failed(err);
    return reply_with_diff(request, &diff);
}
