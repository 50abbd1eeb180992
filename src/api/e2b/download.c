#include "api/access.h"
#include "api/e2b/files.h"
#include "api/e2b/handlers.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

/* Files in /proc and /sys claim a size of at most a page, whatever they hold. */
#define TRUSTED_SIZE_LEAST 4097

struct range {
    bool is_partial;
    uint64_t first;
    uint64_t length;
    uint64_t total;
};

/* One range of bytes. Any other form gets the whole file, as HTTP allows. Returns false if it lies outside.
 */
static bool fit_range(const char *header, struct range *range)
{
    struct cursor last_text = cursor_of_string(text_after_nocase(header, "bytes=") ?: ""), first_text;
    uint64_t first = 0, last = UINT64_MAX;

    if (!cursor_until(&last_text, cursor_of_string("-"), &first_text) ||
        first_text.size + last_text.size == 0 || (first_text.size > 0 && !text_to_u64(first_text, &first)) ||
        (last_text.size > 0 && !text_to_u64(last_text, &last)) || last < first)
        return true;
    if (first_text.size == 0) {
        first = range->total - MIN_OF(last, range->total);
        last = UINT64_MAX;
    }
    if (first >= range->total)
        return false;
    range->is_partial = true;
    range->first = first;
    range->length = MIN_OF(last, range->total - 1) - first + 1;
    return true;
}

/* Returns 1 if the range lies outside the file. */
static int read_range(struct request *request, const char *path, struct range *range, struct error *err)
{
    const char *header = http_header(&request->http->request, "Range");
    _auto_call_ struct guest_call call = {0};
    struct file_entry entry;

    /* We give no validator that If-Range could match. */
    if (!header || http_header(&request->http->request, "If-Range"))
        return 0;
    if (file_call_open(request, &call, GUEST_STAT, (struct file_request){.path = path}, err) < 0 ||
        file_call_entry(&call, &entry, err) < 0)
        return err->code;
    buffer_truncate(&request->subject, 0);
    range->total = entry.size;
    return !fit_range(header, range);
}

/* What a browser may show by itself. It runs nothing, because of the policy that goes with it. */
static const char *content_type_of(const char *path)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".txt", "text/plain; charset=utf-8"},
        {".html", "text/html; charset=utf-8"},
        {".csv", "text/csv; charset=utf-8"},
        {".json", "application/json"},
        {".pdf", "application/pdf"},
        {".png", "image/png"},
        {".jpg", "image/jpeg"},
        {".jpeg", "image/jpeg"},
        {".gif", "image/gif"},
        {".webp", "image/webp"},
        {".svg", "image/svg+xml"},
        {".mp4", "video/mp4"},
        {".webm", "video/webm"},
        {".mp3", "audio/mpeg"},
        {".wav", "audio/wav"},
    };
    const char *ending = strrchr(path_last_name(path), '.');

    for (size_t i = 0; ending && i < ARRAY_SIZE(types); i++)
        if (strcasecmp(ending, types[i].ending) == 0)
            return types[i].type;
    return "application/octet-stream";
}

static void start_reply(struct http_exchange *http, const char *path, const struct range *range,
                        int64_t length)
{
    _auto_buffer_ struct buffer disposition = {0};

    buffer_add_text(&disposition, "inline; filename*=UTF-8''");
    url_encode(&disposition, path_last_name(path));
    http_reply_add_header(http, "Content-Disposition", buffer_text(&disposition));
    http_reply_add_header(http, "Content-Security-Policy", "sandbox");
    http_reply_add_header(http, "X-Content-Type-Options", "nosniff");
    http_reply_add_header(http, "Cache-Control", "no-store");
    http_reply_add_header(http, "Accept-Ranges", "bytes");
    if (range->is_partial) {
        _auto_free_ char *span = xasprintf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range->first,
                                           range->first + range->length - 1, range->total);

        http_reply_add_header(http, "Content-Range", span);
    }
    http_reply_start(http, range->is_partial ? 206 : 200, content_type_of(path), length);
}

int handle_download(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    _auto_call_ struct guest_call call = {0};
    struct range range = {.length = UINT64_MAX};
    struct guest_message first = {0};
    struct file_entry entry;

    http_cancel_on_hangup(request->http);
    text_add_unicode_as_bytes(&path, cursor_of_string(query_get(&request->query, "path") ?: ""));
    int r = read_range(request, buffer_text(&path), &range, err);
    if (r > 0) {
        _auto_free_ char *span = xasprintf("bytes */%" PRIu64, range.total);

        http_reply_add_header(request->http, "Content-Range", span);
        return replied(http_reply_error(request->http, 416, "the range lies beyond the end of the file"));
    }

    struct file_request file = {.path = buffer_text(&path), .offset = range.first, .length = range.length};
    if (r < 0 || file_call_open(request, &call, GUEST_READ, file, err) < 0 ||
        file_call_entry(&call, &entry, err) < 0)
        return err->code;

    int64_t length = range.is_partial                   ? (int64_t)range.length
                     : entry.size >= TRUSTED_SIZE_LEAST ? (int64_t)entry.size
                                                        : HTTP_LENGTH_UNKNOWN;
    /* The first read comes before the head, so that its failure can still be told. */
    if ((r = guest_call_receive(&call, &first, err)) < 0)
        return r;
    access_record(request, NULL);
    start_reply(request->http, buffer_text(&path), &range, length);
    return file_send_content(request->http, &call, first, r, err);
}
