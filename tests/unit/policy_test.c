/* Address classes are tested here alone, so that no test ever dials one. */
#include "testing.h"

#include "egress/address_class.h"
#include "egress/logins.h"
#include "egress/policy.h"

#include <stdio.h>

static struct config config;
static struct bounds bounds;
static struct policy policy;
static struct error err;

static bool is_own(const struct ip *ip)
{
    return ip_in_network(ip, &(struct ip)IP_V4(203, 0, 113, 1), IP_BITS);
}

static int forget(void **state)
{
    policy_free(&policy);
    bounds_free(&bounds);
    bounds = (struct bounds){0};
    return 0;
}

/* `settings` ends with NULL. In `network`, ' stands for ". */
static int read_policy(const char *const *settings, const char *network, const char *own_fallback)
{
    _auto_buffer_ struct buffer text = {0};

    forget(NULL);
    config_init(&config);
    for (; settings && *settings; settings++)
        assert_int_equal(config_assign(&config, *settings, &err), 0);
    assert_int_equal(config_finish(&config, &err), 0);
    assert_int_equal(bounds_init(&bounds, &config, &err), 0);
    bounds.is_own = is_own;
    for (; *network; network++)
        buffer_add_u8(&text, *network == '\'' ? '"' : (uint8_t)*network);

    _auto_json_ json_t *parsed = json_loads(buffer_text(&text), 0, NULL);
    assert_non_null(parsed);
    return policy_read(&bounds, parsed, true, own_fallback, &policy, &err)
               ?: policy_check(&bounds, &policy, &err);
}

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static enum cause judge_use(const char *host, const char *resolved, enum use use, const char *path)
{
    struct address address;
    struct ip ip;

    assert_true(host_parse(host, &address));
    assert_true(!resolved || ip_parse(resolved, &ip));

    struct attempt attempt = attempt_on(&address, use);
    attempt.path = path;
    return policy_judge(&bounds, &policy, &attempt, resolved ? &ip : NULL);
}

static enum cause judge(const char *host, const char *resolved)
{
    return judge_use(host, resolved, USE_FULL, NULL);
}

static const char *const closed[] = {
    "0.0.0.0",
    "0.1.2.3",
    "127.0.0.1",
    "127.255.255.254",
    "10.0.0.1",
    "10.255.255.255",
    "172.16.0.0",
    "172.31.255.255",
    "192.168.0.1",
    "169.254.169.254",
    "169.254.170.2",
    "100.64.0.0",
    "100.100.100.200",
    "168.63.129.16",
    "192.0.0.192",
    "198.18.0.1",
    "198.19.255.255",
    "224.0.0.1",
    "240.0.0.1",
    "255.255.255.255",
    "203.0.113.1",
    "::",
    "::1",
    "::127.0.0.1",
    "::ffff:127.0.0.1",
    "::ffff:a9fe:a9fe",
    "::ffff:0:10.0.0.1",
    "::FFFF:203.0.113.1",
    "64:ff9b::a9fe:a9fe",
    "64:ff9b::cb00:7101",
    "64:ff9b:1::1",
    "2002:7f00:1::",
    "2002:a9fe:a9fe::1",
    "2001:0:4136:e378::1",
    "fc00::1",
    "fd00:ec2::254",
    "fe80::1",
    "fec0::1",
    "ff02::1",
};

static void closed_addresses_stay_closed_behind_any_allowance(void **state)
{
    char host[AUTHORITY_SIZE];

    assert_int_equal(
        read_policy(NULL, "{'allowOut': ['a.test', '0.0.0.0/0', '10.0.0.0/8', '::1']}", "public"), 0);
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++) {
        snprintf(host, sizeof host, strchr(closed[i], ':') ? "[%s]:80" : "%s:80", closed[i]);
        if (judge("a.test:80", closed[i]) != CAUSE_PRIVATE || judge(host, NULL) != CAUSE_PRIVATE)
            fail_msg("%s is open", closed[i]);
    }
}

static void their_neighbours_are_public(void **state)
{
    static const char *const open[] = {
        "1.0.0.0",           "9.255.255.255",   "11.0.0.0",        "100.63.255.255", "100.128.0.0",
        "126.255.255.255",   "128.0.0.0",       "169.253.255.255", "169.255.0.0",    "172.15.255.255",
        "172.32.0.0",        "192.167.255.255", "192.169.0.0",     "198.17.255.255", "198.20.0.0",
        "223.255.255.255",   "203.0.113.2",     "2001:db8::1",     "2606:4700::1",   "64:ff9b::cb00:7102",
        "::ffff:203.0.113.2"};

    assert_int_equal(read_policy(NULL, "{}", "public"), 0);
    for (size_t i = 0; i < ARRAY_SIZE(open); i++)
        if (judge("a.test:80", open[i]) != CAUSE_NONE)
            fail_msg("%s is closed", open[i]);
}

static void the_advertised_address_is_the_hosts_own(void **state)
{
    assert_int_equal(read_policy(SETTINGS("server.public_url=https://198.51.100.7:3000"), "{}", "public"), 0);
    assert_int_equal(judge("a.test:3000", "198.51.100.7"), CAUSE_PRIVATE);
}

static void old_spellings_of_addresses_are_neither_names_nor_entries(void **state)
{
    static const char *const spellings[] = {"2130706433", "0x7f000001", "0x7f.1", "127.1", "0177.0.0.1",
                                            "127.0.0.01", "1.2.3.4.5",  "0x",     "a.0xA9"};
    _auto_(hosts_free) struct hosts hosts = {0};
    struct address address;

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        assert_false(host_parse(spellings[i], &address));
        assert_int_equal(hosts_add(&hosts, spellings[i], NULL, &err), -EINVAL);
        assert_contains(err.message, spellings[i]);
    }
}

static void the_operator_opens_private_addresses_by_range_port_or_name(void **state)
{
    assert_int_equal(read_policy(SETTINGS("egress.allow_private=10.1.0.0/16, 127.0.0.1:5432, mirror.test"),
                                 "{'allowOut': ['*.test', '10.1.0.5']}", NULL),
                     0);
    assert_int_equal(judge("a.test:80", "10.1.2.3"), CAUSE_NONE);
    assert_int_equal(judge("a.test:80", "10.2.0.0"), CAUSE_PRIVATE);
    assert_int_equal(judge("a.test:5432", "127.0.0.1"), CAUSE_NONE);
    assert_int_equal(judge("a.test:3000", "127.0.0.1"), CAUSE_PRIVATE);
    assert_int_equal(judge("mirror.test:443", "192.168.1.1"), CAUSE_NONE);
    assert_int_equal(judge("10.1.0.5:22", NULL), CAUSE_NONE);
    assert_int_equal(judge("10.1.0.6:22", NULL), CAUSE_NOT_ALLOWED);
}

static void a_name_grants_that_name_only(void **state)
{
    assert_int_equal(
        read_policy(NULL, "{'allowOut': ['A.Test.', '*.b.test', 'c.test:8443', '192.0.2.0/25']}", NULL), 0);
    assert_int_equal(judge("a.test:22", "198.51.100.1"), CAUSE_NONE);
    assert_int_equal(judge("198.51.100.1:22", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("x.a.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("aa.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("a.test.other.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("x.y.b.test", NULL), CAUSE_NONE);
    assert_int_equal(judge("b.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("xb.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("c.test", NULL), CAUSE_NONE);
    assert_int_equal(judge("c.test:443", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("192.0.2.127:1", NULL), CAUSE_NONE);
    assert_int_equal(judge("192.0.2.128:1", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("other.test:1", "192.0.2.1"), CAUSE_NOT_ALLOWED);
}

static void allow_wins_over_deny_and_deny_over_the_default(void **state)
{
    const char *const *public = SETTINGS("egress.default=public");

    assert_int_equal(read_policy(public, "{'allowOut': ['192.0.2.1'], 'denyOut': ['192.0.2.0/24']}", NULL),
                     0);
    assert_int_equal(judge("192.0.2.1:80", NULL), CAUSE_NONE);
    assert_int_equal(judge("a.test:80", "192.0.2.1"), CAUSE_NONE);
    assert_int_equal(judge("192.0.2.2:80", NULL), CAUSE_DENY_OUT);
    assert_int_equal(judge("a.test:80", "192.0.2.2"), CAUSE_DENY_OUT);
    assert_int_equal(judge("a.test:80", "64:ff9b::c000:202"), CAUSE_DENY_OUT);
    assert_int_equal(judge("a.test:80", "198.51.100.1"), CAUSE_NONE);

    assert_int_equal(read_policy(public, "{'denyOut': ['0.0.0.0/0']}", NULL), 0);
    assert_int_equal(judge("a.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("[2001:db8::1]:80", NULL), CAUSE_NOT_ALLOWED);

    assert_int_equal(read_policy(public, "{'allowOut': ['a.test']}", NULL), 0);
    assert_int_equal(judge("b.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(read_policy(public, "{'allowOut': ['a.test']}", "public"), 0);
    assert_int_equal(judge("b.test", NULL), CAUSE_NONE);
}

static void an_ipv6_range_is_no_more_than_that(void **state)
{
    assert_int_equal(read_policy(NULL, "{'allowOut': ['::/0', '::/1']}", NULL), 0);
    assert_int_equal(judge("[2001:db8::1]:80", NULL), CAUSE_NONE);
    assert_int_equal(judge("192.0.2.1:80", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge("a.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(read_policy(NULL, "{'denyOut': ['::/0']}", "public"), 0);
    assert_int_equal(judge("a.test:80", "192.0.2.1"), CAUSE_NONE);
    assert_int_equal(judge("a.test:80", "2001:db8::1"), CAUSE_DENY_OUT);
}

static void any_preset_takes_the_servers_public_away(void **state)
{
    assert_int_equal(read_policy(SETTINGS("egress.default=public"), "{'allowOut': ['@pypi']}", NULL), 0);
    assert_int_equal(judge("a.test", NULL), CAUSE_NOT_ALLOWED);
    assert_int_equal(read_policy(NULL, "{'allowOut': ['public']}", NULL), -EINVAL);
    assert_contains(err.message, "0.0.0.0/0");
}

static void a_private_mirror_that_is_listed_for_reading_stays_closed_for_writing(void **state)
{
    assert_int_equal(read_policy(SETTINGS("egress.allow_private=read:m.test"), "{}", "public"), 0);
    assert_int_equal(judge_use("m.test:443", "10.0.0.1", USE_READ, "/"), CAUSE_NONE);
    assert_int_equal(judge("m.test:443", "10.0.0.1"), CAUSE_PRIVATE);
}

static void limited_entries_allow_only_their_use(void **state)
{
    assert_int_equal(read_policy(SETTINGS("presets.ours=read:m.test, post:m.test/audit"), "{}", "@OURS"), 0);
    assert_int_equal(judge_use("m.test:443", NULL, USE_READ, "/x"), CAUSE_NONE);
    assert_int_equal(judge_use("m.test:443", NULL, USE_POST, "/audit"), CAUSE_NONE);
    assert_int_equal(judge_use("m.test:443", NULL, USE_POST, "/audit/../upload"), CAUSE_READ_ONLY);
    assert_int_equal(judge_use("m.test:443", NULL, USE_POST, "/audit?upload"), CAUSE_READ_ONLY);
    assert_int_equal(judge("m.test:443", NULL), CAUSE_READ_ONLY);
}

static void the_ceiling_refuses_what_it_does_not_cover(void **state)
{
    static const char *const within[] = {"a.b.test",    "*.x.b.test",     "*.b.test:1",
                                         "read:m.test", "192.0.2.128/25", "p.test:443"};
    static const char *const beyond[] = {"b.test", "*.test",       "*",      "public",
                                         "m.test", "192.0.2.0/23", "p.test", "*.p.test:443"};
    const char *const *ceiling =
        SETTINGS("egress.ceiling=*.b.test read:m.test 192.0.2.0/24 p.test:443", "egress.default=public");

    for (size_t i = 0; i < ARRAY_SIZE(within); i++)
        assert_int_equal(read_policy(ceiling, "{}", within[i]), 0);
    for (size_t i = 0; i < ARRAY_SIZE(beyond); i++) {
        assert_int_equal(read_policy(ceiling, "{}", beyond[i]), -EINVAL);
        assert_contains(err.message, "egress.ceiling");
    }
    assert_int_equal(read_policy(ceiling, "{}", NULL), 0);
    assert_int_equal(judge("other.test:80", NULL), CAUSE_CEILING);
}

static void a_callers_proxy_cannot_be_at_a_closed_address(void **state)
{
    assert_int_equal(read_policy(NULL, "{'egressProxy': {'address': '169.254.169.254:80'}}", NULL), -EINVAL);
    assert_contains(err.message, "egress.allow_private");
    assert_int_equal(read_policy(NULL, "{'egressProxy': {'address': '[::ffff:7f00:1]:1080'}}", NULL),
                     -EINVAL);
    assert_int_equal(read_policy(NULL, "{'egressProxy': {'address': '192.0.2.1:1080'}}", NULL), 0);
}

static void the_closest_rule_holds_alone(void **state)
{
    assert_int_equal(read_policy(NULL,
                                 "{'rules': {'*.test': [{'transform': {'headers': {'A': 'wide'}}}],"
                                 "'a.b.test': [{'transform': {'headers': {'A': 'first'}}}, {'transform': "
                                 "{'headers': {'a': 'exact'}}}],"
                                 "'*.b.test': [{'transform': {'headers': {'A': 'near'}}}]}}",
                                 NULL),
                     0);

    const json_t *exact = rules_find(&policy.rules, &(struct attempt){.name = "a.b.test"});
    assert_int_equal(json_object_size(exact), 1);
    assert_string_equal(json_string_value(json_object_get(exact, "a")), "exact");
    assert_string_equal(json_string_value(json_object_get(
                            rules_find(&policy.rules, &(struct attempt){.name = "x.y.b.test"}), "A")),
                        "near");
    assert_null(rules_find(&policy.rules, &(struct attempt){.name = "test"}));
}

static void presets_must_exist_and_end(void **state)
{
    config_init(&config);
    assert_int_equal(config_assign(&config, "egress.default=@pipy", &err), 0);
    assert_int_equal(config_finish(&config, &err), -EINVAL);
    assert_contains(err.message, "egress.default: there is no preset @pipy: the server has @pypi");

    config_init(&config);
    assert_int_equal(config_assign(&config, "presets.a=a.test, @a", &err), 0);
    assert_int_equal(config_finish(&config, &err), -EINVAL);
    assert_contains(err.message, "refers to itself");
}

static void a_wrong_proxy_url_is_not_repeated(void **state)
{
    config_init(&config);
    assert_int_equal(config_assign(&config, "egress.upstream_proxy=http://me:hunter2@proxy.test/path", &err),
                     -EINVAL);
    assert_null(strstr(err.message, "hunter2"));
    assert_int_equal(config_assign(&config, "egress.upstream_proxy=socks5://me:p%40ss:w@proxy.test", &err),
                     0);
    assert_string_equal(config.egress.upstream_proxy.password, "p@ss:w");
    assert_int_equal(config.egress.upstream_proxy.address.port, 1080);
}

/* Whatever parses matches itself, and a list that covers an entry matches all that the entry does. */
static void covering_implies_matching(void **state)
{
    static const char *const parts[][8] = {
        {"", "", "", "", "", "read:", "read:", "@"},
        {"a.test", "x.a.test", "*.a.test", "*.test", "*", "192.0.2.0/25", "192.0.2.9", "0.0.0.0/0"},
        {"", "", "", "", ":80", ":443", ":0", "."}};
    static const char *const hosts[] = {"a.test", "x.a.test",  "y.x.a.test", "b.test",
                                        "other",  "192.0.2.9", "192.0.2.10", "192.0.2.200"};
    size_t covered = 0;

    for (int round = 0; round < 20000; round++) {
        _auto_(hosts_free) struct hosts wide = {0}, narrow = {0};
        struct address address = {.port = random_below(2) ? 80 : 443};
        char text[64];

        for (int i = 0; i < 2; i++) {
            snprintf(text, sizeof text, "%s%s%s", parts[0][random_below(8)], parts[1][random_below(8)],
                     parts[2][random_below(8)]);
            hosts_add(i ? &wide : &narrow, text, NULL, &err);
        }
        if (narrow.count == 0)
            continue;
        assert_true(hosts_cover(&narrow, narrow.entries));
        snprintf(address.host, sizeof address.host, "%s", hosts[random_below(8)]);

        const struct attempt attempt = attempt_on(&address, random_below(2) ? USE_FULL : USE_READ);
        if (hosts_cover(&wide, narrow.entries) && hosts_match(&narrow, &attempt)) {
            assert_true(hosts_match(&wide, &attempt));
            covered++;
        }
    }
    assert_true(covered > 100);
}

static void take_role(const char *role, const char *const *settings, const char *fallback)
{
    assert_int_equal(read_policy(settings, "{}", fallback), 0);
    assert_int_equal(policy_take_role(&policy, role, &err), 0);
}

static void a_pull_has_the_operators_bounds_and_registries(void **state)
{
    take_role("pull", NULL, "deny");
    assert_int_equal(judge("registry.example.com:443", "203.0.113.9"), CAUSE_NONE);
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        assert_int_equal(judge("registry.example.com:443", closed[i]), CAUSE_PRIVATE);

    take_role("pull",
              SETTINGS("registry.mirror=https://hub.example.com", "registry.insecure=127.0.0.1:5000",
                       "egress.ceiling=*.example.org",
                       "egress.allow_private=read:a.example.org, b.example.org"),
              "deny");
    assert_int_equal(judge("hub.example.com:443", "10.0.0.1"), CAUSE_NONE);
    assert_int_equal(judge("hub.example.com:22", "10.0.0.1"), CAUSE_PRIVATE);
    assert_int_equal(judge("127.0.0.1:5000", NULL), CAUSE_NONE);
    assert_int_equal(judge("127.0.0.1:5001", NULL), CAUSE_PRIVATE);
    assert_int_equal(judge("other.example.com:443", "203.0.113.9"), CAUSE_CEILING);
    assert_int_equal(judge_use("a.example.org:443", "10.0.0.1", USE_SOME, NULL), CAUSE_PRIVATE);
    assert_int_equal(judge("b.example.org:443", "10.0.0.1"), CAUSE_NONE);

    take_role("pull", SETTINGS("registry.insecure=0.0.0.0/0, *"), "deny");
    assert_int_equal(judge("registry.example.com:443", "10.0.0.1"), CAUSE_PRIVATE);
    assert_int_equal(policy_take_role(&policy, "push", &err), -EINVAL);
}

#define MIRRORS "presets.host-npm=read:m.example.com:443, post:m.example.com:443/audit, read:*.example.org"

static void only_a_build_reads_the_hosts_private_mirrors(void **state)
{
    take_role("build", SETTINGS(MIRRORS), "a.example.com");
    assert_int_equal(judge_use("m.example.com:443", "10.0.0.1", USE_READ, "/"), CAUSE_NONE);
    assert_int_equal(judge_use("m.example.com:443", "10.0.0.1", USE_POST, "/audit"), CAUSE_NONE);
    assert_int_equal(judge_use("m.example.com:443", "10.0.0.1", USE_POST, "/login"), CAUSE_PRIVATE);
    assert_int_equal(judge("m.example.com:443", "203.0.113.9"), CAUSE_NOT_ALLOWED);
    assert_int_equal(judge_use("m.example.com:22", "10.0.0.1", USE_READ, "/"), CAUSE_PRIVATE);
    assert_int_equal(judge_use("any.example.org:443", "10.0.0.1", USE_READ, "/"), CAUSE_PRIVATE);
    assert_int_equal(judge("a.example.com:443", "203.0.113.9"), CAUSE_NONE);
    assert_int_equal(judge("a.example.com:443", "10.0.0.1"), CAUSE_PRIVATE);

    take_role("build", SETTINGS(MIRRORS), "deny");
    assert_int_equal(judge_use("m.example.com:443", "203.0.113.9", USE_READ, "/"), CAUSE_NOT_ALLOWED);
    take_role("build", SETTINGS(MIRRORS, "egress.ceiling=a.example.com"), "a.example.com");
    assert_int_equal(judge_use("m.example.com:443", "10.0.0.1", USE_READ, "/"), CAUSE_CEILING);
    take_role(NULL, SETTINGS(MIRRORS), "public");
    assert_false(policy_reads_mirrors(&policy));
    assert_int_equal(judge_use("m.example.com:443", "10.0.0.1", USE_READ, "/"), CAUSE_PRIVATE);
}

static void the_presets_of_builds_must_exist(void **state)
{
    config_init(&config);
    assert_int_equal(config_assign(&config, "build.egress=@nothing", &err), 0);
    assert_int_equal(config_finish(&config, &err), -EINVAL);
    assert_non_null(strstr(err.message, "build.egress: there is no preset @nothing"));
}

static void a_login_goes_only_to_reads_below_its_url(void **state)
{
    static const char lines[] = "https://m.example.com/npm/ token first-token\n"
                                "https://m.example.com/npm/deeper escaped me:p%40ss%\n"
                                "http://203.0.113.9:8080 base64 bWU6cEBzcyU=\n";
    static const struct {
        const char *url, *host_header, *target;
        enum use use;
        const char *header;
    } cases[] = {
        {"https://m.example.com", "m.example.com", "/npm", USE_READ, "Bearer first-token"},
        {"https://m.example.com", "m.example.com", "/npm/@a%2fb?x=/..", USE_READ, "Bearer first-token"},
        {"https://m.example.com", "m.example.com", "/npm/deeper/a", USE_READ, "Basic bWU6cEBzcyU="},
        {"http://203.0.113.9:8080", "203.0.113.9:8080", "/", USE_READ, "Basic bWU6cEBzcyU="},
        {"http://203.0.113.9:8080", "neighbour.example.com", "/", USE_READ, NULL},
        {"https://m.example.com", "m.example.com", "/npm/a", USE_POST, NULL},
        {"https://m.example.com", "m.example.com", "/npm/a", USE_FULL, NULL},
        {"https://m.example.com", "m.example.com", "/npm2", USE_READ, NULL},
        {"https://m.example.com", "m.example.com", "/npm/../admin", USE_READ, NULL},
        {"https://m.example.com", "m.example.com", "/npm/a%2F%2e%252E/", USE_READ, NULL},
        {"https://m.example.com:8443", "m.example.com", "/npm/a", USE_READ, NULL},
        {"http://m.example.com:443", "m.example.com", "/npm/a", USE_READ, NULL},
        {"https://n.example.com", "n.example.com", "/npm/a", USE_READ, NULL},
    };
    _auto_(logins_free) struct logins logins;

    logins_read(cursor_of_string(lines), &logins);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_(http_head_free) struct http_head request = {0};
        _auto_(outgoing_free) struct outgoing outgoing = {0};
        struct address address;

        assert_true(address_parse_url(cases[i].url, &address));
        address.port = address_port(&address);

        struct attempt attempt = attempt_on(&address, cases[i].use);
        attempt.path = cases[i].target;
        http_add_field(&request.fields, "Host", cases[i].host_header);
        logins_apply(&logins, &attempt, address.tls, &request, &outgoing);
        assert_string_equal(http_header(&(struct http_head){.fields = outgoing.own_fields}, "Authorization")
                                ?: "",
                            cases[i].header ?: "");
    }
}

static void take_rules(const char *text)
{
    assert_int_equal(rulebook_read(text, config.egress.presets, &bounds.rulebook, &err), 0);
}

static void no_rule_or_approval_passes_the_operators_bounds(void **state)
{
    const struct attempt unlisted = {.name = "b.test", .port = 443},
                         beyond = {.name = "b.example", .port = 443};

    assert_int_equal(
        read_policy(SETTINGS("egress.ceiling=*.test"), "{'denyOut': ['198.51.100.0/24']}", "ask"), 0);
    take_rules("allow host a.test, a.example, read:c.test");
    assert_int_equal(judge("a.test:443", "203.0.113.9"), CAUSE_NONE);
    assert_int_equal(judge("a.test:443", "10.0.0.1"), CAUSE_PRIVATE);
    assert_int_equal(judge("a.test:443", "198.51.100.1"), CAUSE_DENY_OUT);
    assert_int_equal(judge("a.example:443", NULL), CAUSE_CEILING);
    assert_int_equal(judge("c.test:443", NULL), CAUSE_READ_ONLY);
    assert_int_equal(judge("b.test:443", NULL), CAUSE_UNAPPROVED);
    assert_int_equal(policy_judge_approved(&bounds, &policy, &unlisted, NULL), CAUSE_NONE);
    assert_int_equal(
        policy_judge_approved(&bounds, &policy, &unlisted, &(struct ip)IP_V4(169, 254, 169, 254)),
        CAUSE_PRIVATE);
    assert_int_equal(policy_judge_approved(&bounds, &policy, &beyond, NULL), CAUSE_CEILING);
}

static void a_build_obeys_only_the_rules_that_deny(void **state)
{
    assert_int_equal(read_policy(NULL, "{}", "a.test, b.test"), 0);
    assert_int_equal(policy_take_role(&policy, "build", &err), 0);
    take_rules("deny host a.test\nask host b.test\nallow host c.test");
    assert_int_equal(judge("a.test:443", NULL), CAUSE_RULE);
    assert_int_equal(judge("b.test:443", NULL), CAUSE_NONE);
    assert_int_equal(judge("c.test:443", NULL), CAUSE_NOT_ALLOWED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closed_addresses_stay_closed_behind_any_allowance),
        cmocka_unit_test(their_neighbours_are_public),
        cmocka_unit_test(the_advertised_address_is_the_hosts_own),
        cmocka_unit_test(old_spellings_of_addresses_are_neither_names_nor_entries),
        cmocka_unit_test(the_operator_opens_private_addresses_by_range_port_or_name),
        cmocka_unit_test(a_name_grants_that_name_only),
        cmocka_unit_test(allow_wins_over_deny_and_deny_over_the_default),
        cmocka_unit_test(an_ipv6_range_is_no_more_than_that),
        cmocka_unit_test(any_preset_takes_the_servers_public_away),
        cmocka_unit_test(a_private_mirror_that_is_listed_for_reading_stays_closed_for_writing),
        cmocka_unit_test(limited_entries_allow_only_their_use),
        cmocka_unit_test(the_ceiling_refuses_what_it_does_not_cover),
        cmocka_unit_test(a_callers_proxy_cannot_be_at_a_closed_address),
        cmocka_unit_test(the_closest_rule_holds_alone),
        cmocka_unit_test(presets_must_exist_and_end),
        cmocka_unit_test(a_wrong_proxy_url_is_not_repeated),
        cmocka_unit_test(covering_implies_matching),
        cmocka_unit_test(a_pull_has_the_operators_bounds_and_registries),
        cmocka_unit_test(only_a_build_reads_the_hosts_private_mirrors),
        cmocka_unit_test(the_presets_of_builds_must_exist),
        cmocka_unit_test(a_login_goes_only_to_reads_below_its_url),
        cmocka_unit_test(no_rule_or_approval_passes_the_operators_bounds),
        cmocka_unit_test(a_build_obeys_only_the_rules_that_deny),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
