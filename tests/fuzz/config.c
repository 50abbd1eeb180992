/* The config file, and --set. */
#include "fuzz.h"

#include "base/config.h"
#include "base/file.h"
#include "egress/policy.h"

/* egress reads the lists again, when it is too late to refuse them. */
static bool is_usable(struct config *config)
{
    _auto_(bounds_free) struct bounds bounds = {0};
    char url[AUTHORITY_SIZE + 8];
    struct address address;
    struct error err = {0};

    if (!accepted(config_finish(config, &err), &err))
        return false;
    require(bounds_init(&bounds, config, &err) == 0);
    require(address_parse_url(config_public_url(config, url), &address));
    require(config->defaults.memory >= LEAST_MEMORY && config->defaults.memory <= config->ceilings.memory);
    require(config->defaults.disk >= LEAST_DISK && config->defaults.disk <= config->ceilings.disk);
    return true;
}

static bool read_text(struct cursor text, struct config *ret)
{
    _auto_close_ int fd = memory_file(text);
    _auto_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    struct error err = {0};

    config_init(ret);
    return accepted(config_read_file(ret, path, &err), &err);
}

static bool run_file(struct cursor input)
{
    static struct config plain, other;
    _auto_buffer_ struct buffer saved = {0};
    bool is_read = read_text(input, &plain);

    /* NULs and those two bytes are signs of UTF-16. */
    if (is_utf8(input) && !holds(input, LITERAL("\0")) && add_as_saved(&saved, input)) {
        require(read_text(buffer_cursor(&saved), &other) == is_read);
        require(!is_read || same_bytes(cursor_of(&plain, sizeof plain), cursor_of(&other, sizeof other)));
    }
    return is_read && is_usable(&plain);
}

static void sow_file(void)
{
    sow(LITERAL(
        "# hutch\n[server]\nlisten = [::1]:3000 ; here\npublic_url = \"https://h.example\"\nlog_level: warn\n"
        "[Sandbox]\n  memory = 1.5GiB\nmax_memory=4G\ncpus = 0.5\nmax_timeout = 2h\n"));
    sow(LITERAL(
        "[egress]\ndefault = @mine, read:*.example\nceiling = public\nresolver = 192.0.2.53:53, ::1\n"
        "upstream_proxy = socks5://u%40:p@proxy.example:1080\n[presets]\nmine = @pypi a.example:443\n"));
    sow(LITERAL("[otlp]\nurl = https://o.example/a/\nheader.X-Key = k\nteams = a,b\n[webhook.w]\n"
                "url = http://w.example:81?q\nsecret = whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz\n"
                "events = tripwire.*, exec\ntimeout = 5s\n"));
    sow(LITERAL(
        "[isolation]\ndefault = gvisor\nminimum = container\nfirst_uid = 1073741824\n[audit]\nexecs = on\n"
        "[registry]\nmirror = https://m.example\ninsecure = localhost:5000\n[quota]\nlifetime = 1d\n"));
}

static bool run_assignments(struct cursor input)
{
    static struct config config;
    struct error err = {0};

    config_init(&config);
    while (input.size > 0) {
        _auto_free_ char *assignment = take_text(&input);

        if (!accepted(config_assign(&config, assignment, &err), &err))
            return false;
    }
    return is_usable(&config);
}

static void sow_assignments(void)
{
    sow(LITERAL(
        "server.domain=sandboxes.example\0storage.headroom=512M\0presets.a=b.example\0presets.a=@npm\0"
        "build.egress=@a\0template.base_image=debian:12\0memory.overcommit=1.5"));
}

FUZZ_TARGET(config, 100, {'f', run_file, sow_file}, {'s', run_assignments, sow_assignments})
