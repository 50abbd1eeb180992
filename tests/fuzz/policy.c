/* A sandbox's network policy, lists of hosts, and rules. Policies are only asked: nothing is dialled. */
#include "fuzz.h"

#include "egress/address_class.h"
#include "egress/policy.h"
#include "rules/judge.h"
#include "rules/pattern.h"

#include <fnmatch.h>

static const struct bounds *usual_bounds(void)
{
    static struct config config;
    static struct bounds bounds;
    struct error err;

    if (!bounds.config) {
        config_init(&config);
        require(config_finish(&config, &err) == 0 && bounds_init(&bounds, &config, &err) == 0);
    }
    return &bounds;
}

static void judge_all_ways(const struct policy *policy, const struct address *to, const struct ip *resolved)
{
    const struct bounds *bounds = usual_bounds();
    bool allows_all = false;

    for (enum use use = USE_FULL; use <= USE_SOME; use++) {
        struct attempt attempt = attempt_on(to, use);
        const struct ip *reached = attempt.name ? resolved : &attempt.ip;

        attempt.path = "/upload";
        bool allows = policy_judge(bounds, policy, &attempt, attempt.name ? resolved : NULL) == CAUSE_NONE;
        bool allows_approved =
            policy_judge_approved(bounds, policy, &attempt, attempt.name ? resolved : NULL) == CAUSE_NONE;

        /* No policy and no approval opens a closed address, and an approval only adds. */
        require(!allows_approved || !reached || !ip_is_special(reached));
        require(allows_approved || !allows);
        require(!allows || policy->allowed.count + policy->fallback.count > 0);
        require(allows || !allows_all);
        allows_all |= allows && use == USE_FULL;
        rules_find(&policy->rules, &attempt);
    }
}

/* The network in JSON, hutch.egress, where to go and what that resolves to, each followed by a NUL. */
static bool run_policy(struct cursor input)
{
    _auto_free_ char *text = take_text(&input), *own = take_text(&input), *host = take_text(&input),
                     *number = take_text(&input);
    _auto_(policy_free) struct policy policy = {0};
    _auto_json_ json_t *network = NULL;
    struct error err = {0};
    struct address to;
    struct ip resolved;

    if (json_parse(cursor_of_string(text), &network, &err) < 0 || !json_is_object(network) ||
        !accepted(policy_read(usual_bounds(), network, input.size == 0, *own ? own : NULL, &policy, &err),
                  &err) ||
        !accepted(policy_check(usual_bounds(), &policy, &err), &err) || !host_parse(host, &to))
        return false;
    judge_all_ways(&policy, &to, ip_parse(number, &resolved) ? &resolved : NULL);
    return true;
}

static void sow_policy_with(const char *network, struct cursor rest)
{
    struct buffer seed = {0};

    add_json(&seed, network);
    buffer_add_u8(&seed, 0);
    buffer_add_cursor(&seed, rest);
    sow_buffer(&seed);
}

static void sow_policy(void)
{
    sow_policy_with("{'allowOut':['*.a.example:443','read:b.example','post:c.example/upload','@pypi']}",
                    LITERAL("\0x.a.example:443\0"
                            "64:ff9b::a00:1"));
    sow_policy_with("{'allowOut':['0.0.0.0/0'],'denyOut':['8.8.0.0/16','2001:db8::/32']}",
                    LITERAL("public\0[::ffff:8.8.8.8]:53"));
    sow_policy_with("{'rules':{'a.example':[{'transform':{'headers':{'X-Key':'a ${e2b.secrets.key}'}}}]}}",
                    LITERAL("ask,read:*\0a.example:443\0"
                            "1.2.3.4"));
    sow_policy_with("{'egressProxy':{'address':'p.example:1080','username':'u','sealedPassword':'x',"
                    "'tls':{'enabled':true,'serverName':'p.example','caCert':''}}}",
                    LITERAL("deny\0localhost:80\0"
                            "127.0.0.1"));
}

/* Two lists and where to go. What a ceiling is said to cover must really pass it. */
static bool run_hosts(struct cursor input)
{
    _auto_free_ char *first = take_text(&input), *second = take_text(&input), *host = take_text(&input);
    _auto_(hosts_free) struct hosts ceiling = {0}, asked = {0};
    const char *presets = usual_bounds()->config->egress.presets;
    struct error err = {0};
    struct address to;

    if (!accepted(hosts_add_list(&ceiling, first, presets, &err), &err) ||
        !accepted(hosts_add_list(&asked, second, presets, &err), &err) || !host_parse(host, &to))
        return false;
    for (size_t i = 0; i < asked.count; i++) {
        require(hosts_cover(&asked, &asked.entries[i]));
        for (enum use use = USE_FULL; use <= USE_SOME && hosts_cover(&ceiling, &asked.entries[i]); use++) {
            struct attempt attempt = attempt_on(&to, use);

            attempt.path = "/upload";
            require(!host_entry_matches(&asked.entries[i], &attempt) || hosts_match(&ceiling, &attempt));
        }
    }
    return true;
}

static void sow_hosts(void)
{
    sow(LITERAL("*.example, read:*:443 @npm\0post:a.example/upload,read:B.test:443\0a.example:443"));
    sow(LITERAL("192.0.2.0/24,2001:db8::/32\0"
                "192.0.2.7:22 [2001:db8::1]:443\0"
                "192.0.2.7:22"));
}

static void require_same_rule(const struct rule *rule, const char *presets)
{
    _auto_(rulebook_free) struct rulebook again = {0};
    struct error err;

    /* Broken UTF-8 around a byte order mark may join into a character that a second reading would drop. */
    if (strstr(rule->text, "\xEF\xBB\xBF") || strstr(rule->text, "\xC2\xA0"))
        return;
    require(rulebook_read(rule->text, presets, &again, &err) == 0 && again.count == 1);
    require(again.rules->action == rule->action && again.rules->topic == rule->topic);
    /* A rule's text leaves out a canary's value. */
    require(rule->topic == TOPIC_CANARY ? !again.rules->pattern
                                        : text_equal(again.rules->pattern ?: "", rule->pattern ?: ""));
}

/* Rules, a NUL, and what is taken for a command, a path and a request. */
static bool run_rules(struct cursor input)
{
    static const struct rulebook none;
    _auto_free_ char *text = take_text(&input), *subject = take_text(&input);
    const char *presets = usual_bounds()->config->egress.presets;
    const struct attempt attempt = {.name = "api.example.com", .port = 443};
    _auto_(rulebook_free) struct rulebook book = {0};
    _auto_buffer_ struct buffer path = {0};
    struct error err = {0};

    if (!accepted(rulebook_read(text, presets, &book, &err), &err))
        return false;
    for (size_t i = 0; i < book.count; i++)
        require_same_rule(&book.rules[i], presets);

    /* What they forbid does not depend on whose they are. */
    const struct rulebooks operators = {{&book, &none}}, own = {{&none, &book}};
    const struct cursor bytes = cursor_of_string(subject);
    path_add_normal(&path, bytes);
    require(ruling(judge_command(operators, bytes)) == ruling(judge_command(own, bytes)));
    require(ruling(judge_host(operators, &attempt, NULL)) == ruling(judge_host(own, &attempt, NULL)));
    require(ruling(judge_request(operators, &attempt, "POST", bytes)) ==
            ruling(judge_request(own, &attempt, "POST", bytes)));
    require(ruling(judge_write(own, buffer_text(&path), true)) >=
            ruling(judge_write(own, buffer_text(&path), false)));
    return true;
}

static void sow_rules(void)
{
    sow(LITERAL(
        "\xEF\xBB\xBF# rules\r\nallow command git status\r\nask  command git push*\r\ndeny write /etc/*\r\n"
        "\0A=1 sudo git \\\n push 2>&1; (git status) | `ls`"));
    sow(LITERAL("allow GET api.example.com/v1/*\nask * api.example.com\ndeny host *.example.com @pypi\n"
                "deny POST api.example.com:443/v1/charges*\0/v1/a/..;x/%63harges"));
    sow(LITERAL("freeze canary KEY\nkill sent 500M\nalert denied-connections 50 in 10s\n"
                "alert denied-names 5 in 1m\nfreeze cpu 90% for 10m\nalert quota 80%\0/etc"));
}

static void require_settled(void (*add_normal)(struct buffer *, struct cursor), struct cursor path)
{
    _auto_buffer_ struct buffer once = {0}, twice = {0};

    add_normal(&once, path);
    path_add_normal(&twice, buffer_cursor(&once));
    require(same_bytes(buffer_cursor(&once), buffer_cursor(&twice)));
    require(*buffer_text(&once) == '/' && !strstr(buffer_text(&once), "/../"));
}

/* A pattern, a NUL, and a text. The C library is the second opinion. */
static bool run_patterns(struct cursor input)
{
    _auto_free_ char *pattern = take_text(&input), *text = take_text(&input);
    bool matches = pattern_matches(pattern, cursor_of_string(text));

    require(strpbrk(pattern, "?[") || matches == (fnmatch(pattern, text, FNM_NOESCAPE) == 0));
    require_settled(path_add_normal, cursor_of_string(text));
    require_settled(url_path_add_normal, cursor_of_string(text));
    return matches;
}

static void sow_patterns(void)
{
    sow(LITERAL("/a*b**c*/\0/a/./b/%2e%2e\\c;d//"));
}

FUZZ_TARGET(policy, 10000, {'p', run_policy, sow_policy}, {'h', run_hosts, sow_hosts})
FUZZ_TARGET(rules, 4000, {'r', run_rules, sow_rules}, {'p', run_patterns, sow_patterns})
