#include "rules/rulebook.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/typed.h"
#include "base/units.h"
#include "rules/pattern.h"

#include <ctype.h>
#include <strings.h>

#define RULES_MAX 500
#define TRIPWIRES_MAX 16
#define LINE_SIZE_MAX 1000
#define BURST_MAX 1000
#define CANARY_SIZE_MIN 12
#define CANARY_SIZE_MAX 200
#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static const char *const actions[] = {"allow", "ask", "deny", "alert", "freeze", "kill"};

/* Each reads what follows the topic's word, and returns false if it does not look like the example. */
typedef bool topic_reader(struct cursor rest, struct rule *rule);

static char *take_word(struct cursor *rest)
{
    size_t length = 0;

    while (length < rest->size && !isblank(rest->data[length]))
        length++;

    struct cursor word = cursor_take(rest, length);
    *rest = cursor_trim(*rest);
    return xmemdup(word.data, word.size);
}

static bool read_command(struct cursor rest, struct rule *rule)
{
    _auto_buffer_ struct buffer pattern = {0};

    command_add_normal(&pattern, rest);
    rule->pattern = buffer_take_text(&pattern);
    return rest.size > 0;
}

static bool read_write(struct cursor rest, struct rule *rule)
{
    _auto_buffer_ struct buffer pattern = {0};
    bool is_folder = rest.size > 0 && rest.data[rest.size - 1] == '/';

    if (rest.size == 0 || !strchr("/*", *rest.data))
        return false;
    path_add_normal(&pattern, rest);
    if (*rest.data == '*')
        buffer_drop_front(&pattern, 1);
    buffer_add_text(&pattern, is_folder ? "*" : "");
    rule->pattern = buffer_take_text(&pattern);
    return true;
}

static bool read_canary(struct cursor rest, struct rule *rule)
{
    struct cursor name = {0};
    bool has_value = memchr(rest.data, '=', rest.size);

    cursor_field(&rest, '=', &name);
    rule->word = xmemdup(name.data, name.size);
    rule->pattern = has_value ? xmemdup(rest.data, rest.size) : NULL;
    return name.size > 0 && strspn(rule->word, VARIABLE_CHARACTERS) == name.size &&
           !variable_is_needed(rule->word) &&
           (!has_value || (rest.size >= CANARY_SIZE_MIN && rest.size <= CANARY_SIZE_MAX));
}

static bool read_window(struct cursor rest, const char *preposition, struct rule *rule)
{
    _auto_free_ char *word = take_word(&rest), *duration = xmemdup(rest.data, rest.size);

    return strcasecmp(word, preposition) == 0 && units_parse_duration(duration, &rule->window_ms) &&
           rule->window_ms >= 1000 && rule->window_ms <= INT32_MAX;
}

static bool read_burst(struct cursor rest, struct rule *rule)
{
    _auto_free_ char *count = take_word(&rest);

    return text_to_u64(cursor_of_string(count), &rule->amount) && rule->amount >= 1 &&
           rule->amount <= BURST_MAX && read_window(rest, "in", rule);
}

static bool read_sent(struct cursor rest, struct rule *rule)
{
    _auto_free_ char *size = xmemdup(rest.data, rest.size);

    return units_parse_size(size, &rule->amount) && rule->amount >= KIB;
}

static bool take_percent(struct cursor *rest, struct rule *rule)
{
    struct cursor number;

    if (!cursor_until(rest, cursor_of_string("%"), &number))
        return false;
    *rest = cursor_trim(*rest);
    return text_to_u64(cursor_trim(number), &rule->amount) && rule->amount >= 1 && rule->amount <= 100;
}

static bool read_cpu(struct cursor rest, struct rule *rule)
{
    return take_percent(&rest, rule) && read_window(rest, "for", rule);
}

static bool read_quota(struct cursor rest, struct rule *rule)
{
    return take_percent(&rest, rule) && rest.size == 0;
}

static const struct {
    const char *word;
    topic_reader *read;
    const char *wanted;
} topics[] = {
    [TOPIC_COMMAND] = {"command", read_command, "a pattern, such as git push*"},
    [TOPIC_WRITE] = {"write", read_write, "a path that starts with / or *, such as /etc/*"},
    [TOPIC_HOST] = {"host", NULL, NULL},
    [TOPIC_REQUEST] = {"", NULL, NULL},
    [TOPIC_CANARY] =
        {"canary", read_canary,
         "NAME or NAME=VALUE: a variable that commands do not need, and from 12 to 200 characters"},
    [TOPIC_DENIED_CONNECTIONS] = {"denied-connections", read_burst,
                                  "a count of up to 1000 and a second or more, such as 50 in 10s"},
    [TOPIC_DENIED_NAMES] = {"denied-names", read_burst,
                            "a count of up to 1000 and a second or more, such as 50 in 10s"},
    [TOPIC_SENT] = {"sent", read_sent, "a size of 1K or more, such as 500M"},
    [TOPIC_CPU] = {"cpu", read_cpu, "a share of the limit and a second or more, such as 90% for 10m"},
    [TOPIC_QUOTA] = {"quota", read_quota, "a share, such as 80%"},
};

/* In a rule, * also stands for addresses, or dialling a number would get round it. */
static int read_hosts(const char *list, const char *presets, struct rule *rule, struct error *err)
{
    if (hosts_add_list(&rule->hosts, list, presets, err) < 0)
        return err->code;
    for (struct host_entry *entry = rule->hosts.entries; entry < rule->hosts.entries + rule->hosts.count;
         entry++)
        if (entry->kind == ENTRY_BELOW && !*entry->name)
            entry->kind = ENTRY_NETWORK;
    return rule->hosts.count > 0 || strchr(list, '@')
               ? 0
               : error_set(err, -EINVAL,
                           "the host is missing: write one such as example.com or *.example.com");
}

static int read_request(const char *method, const char *target, const char *presets, struct rule *rule,
                        struct error *err)
{
    _auto_buffer_ struct buffer pattern = {0};

    target = text_after_nocase(target, "https://") ?: text_after_nocase(target, "http://") ?: target;
    if (strpbrk(target, " \t?#"))
        return error_set(err, -EINVAL,
                         "%s needs one HOST/PATH with no query, such as api.example.com/v1/charges*", method);

    _auto_free_ char *host = xmemdup(target, strcspn(target, "/"));
    rule->word = xstrdup(method);
    for (char *c = rule->word; *c; c++)
        *c = (char)toupper((uint8_t)*c);
    url_path_add_normal(&pattern, cursor_of_string(strchr(target, '/') ?: "/*"));
    rule->pattern = buffer_take_text(&pattern);
    return read_hosts(host, presets, rule, err);
}

static bool is_method(const char *word)
{
    _auto_free_ char *marked = xasprintf(" %s ", word);

    return strcasestr(" * GET HEAD POST PUT PATCH DELETE OPTIONS TRACE ", marked);
}

static int read_rule(struct cursor line, const char *presets, struct rule *rule, struct error *err)
{
    _auto_free_ char *action = take_word(&line), *topic = take_word(&line),
                     *written = xmemdup(line.data, line.size);
    _auto_free_ char *value = typed_value(*written == '#' ? "" : written);

    if (!rule_action_parse(action, &rule->action))
        return error_set(err, -EINVAL,
                         "\"%.50s\" is no action: start with allow, ask or deny, or for a tripwire with "
                         "alert, freeze or kill",
                         action);
    for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
        if (strcasecmp(topic, topics[i].word) == 0)
            rule->topic = (enum topic)i;
    if (is_method(topic))
        rule->topic = TOPIC_REQUEST;
    else if (!*topic || strcasecmp(topic, topics[rule->topic].word) != 0)
        rule->topic = rule->action >= RULE_ALERT ? TOPIC_COMMAND : TOPIC_CANARY;
    if ((rule->action >= RULE_ALERT) != (rule->topic >= TOPIC_CANARY))
        return error_set(
            err, -EINVAL, "%s cannot be followed by \"%.50s\": write %s", actions[rule->action], topic,
            rule->action >= RULE_ALERT ? "canary, denied-connections, denied-names, sent, cpu or quota"
                                       : "command, write, host, or an HTTP method such as POST");
    if (strstr(value, "\xE2\x80\x9C") == value || strstr(value, "\xE2\x80\x98") == value)
        return error_set(err, -EINVAL, "it has curly quotes: write straight ones, or none");

    if (*written && strchr("\"'`", *written) && *value == *written)
        return error_set(err, -EINVAL,
                         "its %c does not enclose the whole pattern: put that in \" or ', or in none",
                         *written);

    /* A canary's value must not be found in messages and events. */
    rule->text = xasprintf("%s %s %.*s", actions[rule->action], topic,
                           (int)strcspn(value, rule->topic == TOPIC_CANARY ? "=" : ""), value);
    if (rule->topic == TOPIC_HOST)
        return read_hosts(value, presets, rule, err);
    if (rule->topic == TOPIC_REQUEST)
        return read_request(topic, value, presets, rule, err);
    return topics[rule->topic].read(cursor_of_string(value), rule)
               ? 0
               : error_set(err, -EINVAL, "%s needs %s", topics[rule->topic].word, topics[rule->topic].wanted);
}

static int add_line(struct rulebook *book, struct cursor line, const char *presets, struct error *err)
{
    size_t tripwires = 0;

    if (line.size == 0 || *line.data == '#')
        return 0;
    if (line.size > LINE_SIZE_MAX)
        return error_set(err, -EINVAL, "it is longer than %d bytes", LINE_SIZE_MAX);
    if (book->count == RULES_MAX)
        return error_set(err, -EINVAL, "there may be %d rules", RULES_MAX);
    book->rules = xrealloc(book->rules, (book->count + 1) * sizeof *book->rules);

    struct rule *rule = &book->rules[book->count++];
    *rule = (struct rule){0};
    if (read_rule(line, presets, rule, err) < 0)
        return err->code;
    book->topics |= 1U << rule->topic;
    for (size_t i = 0; i < book->count; i++)
        tripwires += book->rules[i].topic >= TOPIC_CANARY;
    return tripwires > TRIPWIRES_MAX ? error_set(err, -EINVAL, "there may be %d tripwires", TRIPWIRES_MAX)
                                     : 0;
}

int rulebook_read(const char *text, const char *presets, struct rulebook *ret, struct error *err)
{
    _auto_(rulebook_free) struct rulebook book = {0};
    struct cursor rest = cursor_of_string(text);

    if (rest.size > RULES_TEXT_SIZE_MAX)
        return error_set(err, -EINVAL, "the rules are larger than %llu KiB", RULES_TEXT_SIZE_MAX / KIB);
    for (unsigned number = 1; rest.size > 0; number++) {
        _auto_buffer_ struct buffer line = {0};

        typed_take_line(&rest, &line);
        if (add_line(&book, cursor_trim(buffer_cursor(&line)), presets, err) < 0) {
            error_prepend(err, "line %u", number);
            return err->code;
        }
    }
    *ret = book;
    book = (struct rulebook){0};
    return 0;
}

void rulebook_deny_all(struct rulebook *ret)
{
    struct error ignored;

    rulebook_read("deny command *\ndeny write *\ndeny host *", NULL, ret, &ignored);
}

void rulebook_free(struct rulebook *book)
{
    for (size_t i = 0; i < book->count; i++) {
        free(book->rules[i].text);
        free(book->rules[i].word);
        free(book->rules[i].pattern);
        hosts_free(&book->rules[i].hosts);
    }
    free(book->rules);
    *book = (struct rulebook){0};
}

bool rulebooks_have(struct rulebooks both, enum topic topic)
{
    return (both.books[0]->topics | both.books[1]->topics) & (1U << topic);
}

const struct rule *rulebooks_next(struct rulebooks both, enum topic topic, const struct rule *after)
{
    for (size_t i = 0; i < ARRAY_SIZE(both.books); i++) {
        const struct rulebook *book = both.books[i];

        for (size_t at = 0; at < book->count && (book->topics & (1U << topic)); at++) {
            if (!after && book->rules[at].topic == topic)
                return &book->rules[at];
            if (after == &book->rules[at])
                after = NULL;
        }
    }
    return NULL;
}

const char *rule_action_name(enum rule_action action)
{
    return actions[action];
}

bool rule_action_parse(const char *name, enum rule_action *ret)
{
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        if (strcasecmp(name, actions[i]) == 0) {
            *ret = (enum rule_action)i;
            return true;
        }
    }
    return false;
}

bool variable_is_needed(const char *name)
{
    _auto_free_ char *word = xasprintf(" %s ", name);

    return strstr(
        " PATH HOME USER LOGNAME SHELL LANG SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS ",
        word);
}
