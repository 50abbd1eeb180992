/* What differs between a sandbox's files and a snapshot's or its template's. An aide has both trees. */
#include "api/native/handlers.h"

#include "api/e2b/handlers.h"
#include "api/native/sides.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/shares.h"

#include <sys/stat.h>

#define CHANGES_MAX 100000
#define TEXT_SIZE_MAX (16 * MIB)
#define ONE_PATCH_MS 20000

struct diff {
    struct sides sides;
    const struct sandbox *sandbox;
    struct buffer folder; /* only what is beneath it is wanted */
    bool wants_details;
    bool lacks_a_folder;
    struct buffer changes; /* the items of a JSON array */
    size_t count;
    bool wants_patch;
    struct buffer patch;
    bool is_truncated;
};

static void diff_free(struct diff *diff)
{
    sides_free(&diff->sides);
    buffer_free(&diff->folder);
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

static int add_patch(struct diff *diff, const char *path, const struct difference *difference,
                     struct error *err)
{
    bool was_file = S_ISREG(difference->mode_before), is_file = S_ISREG(difference->mode_after);
    _auto_buffer_ struct buffer arguments = {0}, encoded = {0}, text = {0};
    _auto_call_ struct guest_call call = {0};
    struct command_exit exit = {.signal = 1};
    struct guest_message message;

    if ((!was_file && !is_file) || !difference->content_differs || diff->is_truncated)
        return 0;
    buffer_add(&arguments, "diff\0-u", sizeof "diff\0-u");
    add_label(&arguments, 'a', path, was_file);
    add_label(&arguments, 'b', path, is_file);
    buffer_printf(&arguments, "%s%s%c%s%s%c", was_file ? BEFORE : "/dev/null",
                  was_file ? difference->path : "", 0, is_file ? AFTER : "/dev/null",
                  is_file ? difference->path : "", 0);
    command_encode(&encoded, &(struct command){.user = "root",
                                               .arguments = buffer_cursor(&arguments),
                                               .timeout_ms = ONE_PATCH_MS});

    int r = guest_call_open(&call, diff->sides.aide.channel, GUEST_START, buffer_cursor(&encoded), err);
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

static const char *type_name(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "other";
}

static void add_details(json_t *change, const struct difference *difference)
{
    json_object_set_new(change, "contentChanged", json_boolean(difference->content_differs));
    if (difference->mode_after)
        json_object_set_new(change, "mode", json_integer(difference->mode_after & ALLPERMS));
    if (difference->mode_before)
        json_object_update_new(change, json_pack("{ss si}", "oldType", type_name(difference->mode_before),
                                                 "oldMode", (int)(difference->mode_before & ALLPERMS)));
}

static void add_change(struct diff *diff, const char *path, const struct difference *difference)
{
    _auto_json_ json_t *change =
        json_pack("{so ss ss}", "path", json_text(path), "change",
                  !difference->mode_before  ? "added"
                  : !difference->mode_after ? "deleted"
                                            : "modified",
                  "type", type_name(difference->mode_after ?: difference->mode_before));

    if (diff->wants_details)
        add_details(change, difference);
    buffer_add_text(&diff->changes, diff->count++ > 0 ? "," : "");
    json_write(&diff->changes, change);
}

static bool is_wanted(const struct diff *diff, const char *path, const struct difference *difference)
{
    if (!difference->mode_before && leads_to_mount(&diff->sandbox->options, path))
        return false;
    return path_is_within(path, buffer_text(&diff->folder)) && strlen(path) > diff->folder.size;
}

/* The sandbox's own files, or those of one share. */
static int compare(struct diff *diff, const json_t *share, struct error *err)
{
    static const char trees[] = BEFORE "\0" AFTER "\0" BEGINNING;
    _auto_call_ struct guest_call call = {0};
    struct difference difference;
    struct guest_message message;
    int r = sides_mount(&diff->sides, share, err)
                ?: guest_call_open(&call, diff->sides.aide.channel, GUEST_COMPARE,
                                   cursor_of(trees, sizeof trees), err);

    diff->lacks_a_folder |= diff->sides.folder_is_missing;
    while (r >= 0 && (r = guest_call_receive(&call, &message, err)) > 0) {
        _auto_buffer_ struct buffer path = {0};

        if (message.kind != DATA_DIFFERENCE || !difference_decode(message.payload, &difference))
            return guest_talks_nonsense(err);
        buffer_printf(&path, "%s%s", json_get_text(share, "path"), difference.path);
        if (!is_wanted(diff, buffer_text(&path), &difference))
            continue;
        if (diff->count == CHANGES_MAX || diff->changes.size > TEXT_SIZE_MAX) {
            diff->is_truncated = true;
            return 0;
        }
        add_change(diff, buffer_text(&path), &difference);
        r = diff->wants_patch ? add_patch(diff, buffer_text(&path), &difference, err) : 0;
    }
    return r;
}

static int compare_all(struct diff *diff, struct error *err)
{
    const json_t *shares = diff->sandbox->options.shares;
    const json_t *only = sides_find_share(diff->sandbox, buffer_text(&diff->folder));
    int r = compare(diff, only, err);

    for (size_t i = 0; r == 0 && !only && i < json_array_size(shares); i++) {
        const json_t *share = json_array_get(shares, i);

        if (share_mode_of(share) == SHARE_COPY_ON_WRITE &&
            path_is_within(json_get_text(share, "path"), buffer_text(&diff->folder)))
            r = compare(diff, share, err);
    }
    return r;
}

static int read_folder(const char *given, struct buffer *out, struct error *err)
{
    bool is_plain = *given == '/';

    for (struct cursor rest = cursor_of_string(given), part; cursor_field(&rest, '/', &part);) {
        is_plain &= !cursor_equals(part, "..");
        if (part.size > 0 && !cursor_equals(part, ".")) {
            buffer_add_text(out, "/");
            text_add_unicode_as_bytes(out, part);
        }
    }
    return is_plain ? 0 : error_set(err, -EINVAL, "path must be a folder's absolute path, with no ..");
}

static int reply_with_diff(struct request *request, struct diff *diff)
{
    _auto_json_ json_t *patch = diff->wants_patch ? json_bytes(buffer_cursor(&diff->patch)) : NULL;
    _auto_buffer_ struct buffer end = {0};

    buffer_free(&diff->patch);
    buffer_printf(&end, "],\"truncated\":%s%s%s", diff->is_truncated ? "true" : "false",
                  diff->lacks_a_folder ? ",\"folderMissing\":true" : "", patch ? ",\"patch\":" : "");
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
               *patch = query_get(&request->query, "patch"), *folder = query_get(&request->query, "path");
    _auto_(diff_free) struct diff diff = {.sandbox = request->sandbox, .wants_details = folder};

    if (patch && !units_parse_bool(patch, &diff.wants_patch))
        return error_set(err, -EINVAL, "patch must be true or false");
    if (read_folder(folder ?: "/", &diff.folder, err) < 0 ||
        sides_check_path(request->sandbox, buffer_text(&diff.folder), err) < 0 ||
        sides_take(&diff.sides, request, name, err) < 0)
        return err->code;
    return compare_all(&diff, err) < 0 ? aide_failed(err) : reply_with_diff(request, &diff);
}
