#include "api/console/origin.h"

#include "base/text.h"

#include <strings.h>

int console_check_host(const struct request *request, struct error *err)
{
    const struct config *config = &request->server->config;
    const char *header = http_header(&request->http->request, "Host") ?: "";
    char url[AUTHORITY_SIZE + 8];
    struct address asked;

    if (address_parse(header, &asked) &&
        (host_is_numeric(asked.host) || text_equal(asked.host, "localhost") ||
         text_equal(asked.host, config->public_url.host)))
        return 0;
    return error_set(err, -EACCES, "the console is not served as %.100s: open %s, or set server.public_url",
                     header, config_public_url(config, url));
}

int console_check_origin(const struct request *request, struct error *err)
{
    const struct http_head *head = &request->http->request;
    const char *origin = http_header(head, "Origin"), *site = http_header(head, "Sec-Fetch-Site");

    if (console_check_host(request, err) < 0)
        return err->code;
    /* Either scheme, since a proxy may have ended the TLS. */
    if ((site && !text_equal(site, "same-origin")) ||
        (origin && strcasecmp(text_after(origin, "https://") ?: text_after(origin, "http://") ?: "", http_header(head, "Host")) != 0))
        return error_set(err, -EACCES,
                         "a session of the console works only from the console's own pages: use an API key");
    return 0;
}
