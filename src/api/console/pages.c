/* The console's two documents, and their scripts and styles. */
#include "api/console/handlers.h"

#include "api/console/origin.h"
#include "base/embed.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "embedded_files.h"

#define ICON                                                                                                 \
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M1 7 8 "  \
    "1l7 6v8h-4V9H5v6H1z' fill='%23c4661a'/%3E%3C/svg%3E"
#define NOTHING_ELSE "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "

struct cursor page_script(void), page_style(void), frame_script(void), frame_style(void);
EMBED_FILE(page_script, EMBEDDED_PAGE_JS)
EMBED_FILE(page_style, EMBEDDED_PAGE_CSS)
EMBED_FILE(frame_script, EMBEDDED_FRAME_JS)
EMBED_FILE(frame_style, EMBEDDED_FRAME_CSS)

static int reply(struct request *request, const char *type, struct cursor content)
{
    http_reply_add_header(request->http, "Cache-Control", "no-store");
    http_reply_add_header(request->http, "X-Content-Type-Options", "nosniff");
    http_reply_add_header(request->http, "Referrer-Policy", "no-referrer");
    http_reply_add_header(request->http, "X-DNS-Prefetch-Control", "off");
    return replied(http_reply(request->http, 200, type, content));
}

/* By a nonce and not by 'self', since this origin also serves sandboxes' files. */
static int reply_document(struct request *request, const char *name, const char *nonce, const char *policy)
{
    _auto_free_ char *whole_policy = xasprintf(NOTHING_ELSE "script-src 'nonce-%s'; %s", nonce, policy);
    _auto_free_ char *document = xasprintf(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>hutch</title>\n"
        "<link rel=\"icon\" href=\"%s\">\n<link rel=\"stylesheet\" nonce=\"%s\" href=\"/console/%s.css\">\n"
        "<script defer nonce=\"%s\" src=\"/console/%s.js\"></script>\n<body><noscript>The console needs "
        "JavaScript.</noscript>\n",
        ICON, nonce, name, nonce, name);

    http_reply_add_header(request->http, "Content-Security-Policy", whole_policy);
    return reply(request, "text/html; charset=utf-8", cursor_of_string(document));
}

int handle_console(struct request *request, struct error *err)
{
    char nonce[33], domain[AUTHORITY_SIZE];

    if (console_check_host(request, err) < 0)
        return err->code;
    random_hex(nonce, sizeof nonce);

    _auto_free_ char *policy = xasprintf("style-src 'nonce-%s'; connect-src 'self'; frame-src 'self' *.%s; "
                                         "frame-ancestors 'none'; require-trusted-types-for 'script'",
                                         nonce, address_format(&request->server->config.domain, domain));
    http_reply_add_header(request->http, "Cross-Origin-Opener-Policy", "same-origin");
    return reply_document(request, "page", nonce, policy);
}

int handle_console_file(struct request *request, struct error *err)
{
    static const struct {
        const char *name;
        struct cursor (*content)(void);
    } files[] = {{"page.js", page_script},
                 {"page.css", page_style},
                 {"frame.js", frame_script},
                 {"frame.css", frame_style}};
    const char *name = buffer_text(&request->path_name);
    char nonce[33];

    if (console_check_host(request, err) < 0)
        return err->code;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (text_equal(name, files[i].name))
            return reply(request,
                         strstr(name, ".css") ? "text/css; charset=utf-8" : "text/javascript; charset=utf-8",
                         files[i].content());
    if (!text_equal(name, "frame"))
        return error_set(err, -ENOENT, "the console has no file \"%.100s\"", name);
    random_hex(nonce, sizeof nonce);
    return reply_document(request, "frame", nonce,
                          "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'; sandbox allow-scripts");
}
