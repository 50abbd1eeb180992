#include "rules/judge.h"

#include "base/memory.h"
#include "base/text.h"
#include "rules/pattern.h"

#include <ctype.h>
#include <strings.h>

/* In bytes compared. Beyond it, judging would hold up all other requests. */
#define COMMAND_WORK_MAX (128 * MIB)
#define WORK_OF_A_PIECE 64

const struct rule *rule_stricter(const struct rule *a, const struct rule *b)
{
    return !a || ruling(b) > ruling(a) ? b : a;
}

static size_t count_pieces(struct cursor command)
{
    size_t count = 0;

    for (struct cursor piece; command_next_piece(&command, &piece);)
        count++;
    return count;
}

/* "allow ls*" must not cover "ls; rm x", and a last "deny *" must not hit "ls; pwd" if both are allowed. */
static bool covers_whole(const struct rule *rule, struct cursor command, size_t pieces)
{
    return rule->topic == TOPIC_COMMAND &&
           (rule->action == RULE_ALLOW ? count_pieces(cursor_of_string(rule->pattern)) == pieces
                                       : !text_equal(rule->pattern, "*")) &&
           pattern_matches(rule->pattern, command);
}

static bool covers_piece(const struct rule *rule, struct cursor piece, struct cursor bare)
{
    return rule->topic == TOPIC_COMMAND &&
           (pattern_matches(rule->pattern, piece) ||
            (rule->action != RULE_ALLOW && bare.size < piece.size && pattern_matches(rule->pattern, bare)));
}

static const struct rule *judge_pieces(const struct rulebook *book, struct cursor command)
{
    static const struct rule too_long = {.action = RULE_DENY,
                                         .text = "no command may be too long to be judged"};
    const struct rule *strictest = NULL;
    size_t pieces = 0, whole = 0, work = book->count * command.size;

    if (!(book->topics & (1U << TOPIC_COMMAND)))
        return NULL;
    if (work > COMMAND_WORK_MAX)
        return &too_long;
    pieces = count_pieces(command);
    while (whole < book->count && !covers_whole(&book->rules[whole], command, pieces))
        whole++;
    for (struct cursor piece; command_next_piece(&command, &piece);) {
        const struct cursor bare = command_without_lead(piece);
        size_t first = 0;

        while (first < whole && !covers_piece(&book->rules[first], piece, bare))
            first++;
        if (first < book->count)
            strictest = rule_stricter(strictest, &book->rules[first]);
        if ((work += first * WORK_OF_A_PIECE) > COMMAND_WORK_MAX)
            return &too_long;
    }
    return strictest;
}

const struct rule *judge_command(struct rulebooks both, struct cursor command)
{
    _auto_buffer_ struct buffer normal = {0};

    command_add_normal(&normal, command);
    return rule_stricter(judge_pieces(both.books[0], buffer_cursor(&normal)),
                         judge_pieces(both.books[1], buffer_cursor(&normal)));
}

/* Whether the pattern's first folders are those of the path. */
static bool lies_below(const char *pattern, const char *path)
{
    struct cursor wanted = cursor_of_string(pattern), rest = cursor_of_string(path), part, name;

    while (cursor_field(&rest, '/', &name)) {
        if (!cursor_until(&wanted, cursor_of_string("/"), &part))
            return false;

        _auto_free_ char *text = xmemdup(part.data, part.size);
        if (!pattern_matches(text, name))
            return false;
    }
    return *pattern == '/';
}

static const struct rule *first_write_rule(const struct rulebook *book, const char *path, bool is_whole_tree)
{
    _auto_free_ char *folder = xasprintf("%s/", path);

    for (const struct rule *rule = book->rules; rule < book->rules + book->count; rule++)
        if (rule->topic == TOPIC_WRITE &&
            (pattern_matches(rule->pattern, cursor_of_string(path)) ||
             (is_whole_tree && rule->action != RULE_ALLOW &&
              (lies_below(rule->pattern, path) || pattern_matches(rule->pattern, cursor_of_string(folder))))))
            return rule;
    return NULL;
}

const struct rule *judge_write(struct rulebooks both, const char *path, bool is_whole_tree)
{
    return rule_stricter(first_write_rule(both.books[0], path, is_whole_tree),
                         first_write_rule(both.books[1], path, is_whole_tree));
}

static bool is_about(const struct rule *rule, const struct attempt *attempt, const struct ip *resolved)
{
    const struct attempt by_name = {attempt->name, attempt->ip, attempt->port, USE_SOME, NULL};
    const struct ip *ip = attempt->name ? resolved : &attempt->ip;

    for (const struct host_entry *entry = rule->hosts.entries;
         entry < rule->hosts.entries + rule->hosts.count; entry++) {
        /* A lookup may be for any other port. */
        if (entry->port && !attempt->port && rule->action == RULE_DENY)
            continue;
        if (host_entry_matches(entry, &by_name) ||
            (ip && (host_entry_matches(entry, &(struct attempt){NULL, *ip, attempt->port, USE_SOME, NULL}) ||
                    host_entry_matches(
                        entry, &(struct attempt){NULL, ip_unwrap(ip), attempt->port, USE_SOME, NULL}))))
            return true;
    }
    return false;
}

const struct rule *first_host_rule(const struct rulebook *book, const struct attempt *attempt,
                                   const struct ip *resolved)
{
    for (size_t i = 0; i < book->count; i++)
        if (book->rules[i].topic == TOPIC_HOST && is_about(&book->rules[i], attempt, resolved))
            return &book->rules[i];
    return NULL;
}

const struct rule *judge_host(struct rulebooks both, const struct attempt *attempt, const struct ip *resolved)
{
    return rule_stricter(first_host_rule(both.books[0], attempt, resolved),
                         first_host_rule(both.books[1], attempt, resolved));
}

static char *lower_copy(struct cursor text)
{
    char *copy = xmemdup(text.data, text.size);

    for (char *c = copy; *c; c++)
        *c = (char)tolower((uint8_t)*c);
    return copy;
}

/* Many servers overlook letter case and a closing slash, so a rule that tightens does too. */
static bool covers_path(const struct rule *rule, struct cursor path)
{
    if (rule->action == RULE_ALLOW)
        return pattern_matches(rule->pattern, path);

    _auto_free_ char *pattern = lower_copy(cursor_of_string(rule->pattern)), *lower = lower_copy(path),
                     *longer = xasprintf("%s/", lower);
    struct cursor shorter = cursor_of_string(lower);

    shorter.size -= shorter.size > 0 && shorter.data[shorter.size - 1] == '/';
    return pattern_matches(pattern, cursor_of_string(lower)) || pattern_matches(pattern, shorter) ||
           pattern_matches(pattern, cursor_of_string(longer));
}

static const struct rule *first_request_rule(const struct rulebook *book, const struct attempt *attempt,
                                             const char *method, struct cursor path)
{
    for (size_t i = 0; i < book->count; i++) {
        const struct rule *rule = &book->rules[i];

        if (rule->topic == TOPIC_REQUEST &&
            (text_equal(rule->word, "*") || strcasecmp(rule->word, method) == 0 ||
             (text_equal(rule->word, "GET") && text_equal(method, "HEAD"))) &&
            is_about(rule, attempt, NULL) && covers_path(rule, path))
            return rule;
    }
    return NULL;
}

/* Servers differ in which spelling they go by, so the stricter outcome holds. */
const struct rule *judge_request(struct rulebooks both, const struct attempt *attempt, const char *method,
                                 struct cursor path)
{
    _auto_buffer_ struct buffer normal = {0};
    const struct rule *strictest = NULL;

    url_path_add_normal(&normal, path);
    for (size_t i = 0; i < ARRAY_SIZE(both.books); i++) {
        strictest = rule_stricter(strictest,
                                  first_request_rule(both.books[i], attempt, method, buffer_cursor(&normal)));
        strictest = rule_stricter(strictest, first_request_rule(both.books[i], attempt, method, path));
    }
    return strictest;
}

const struct rule *rule_on_requests_to(struct rulebooks both, const struct attempt *attempt)
{
    for (size_t i = 0; i < ARRAY_SIZE(both.books); i++)
        for (size_t at = 0; at < both.books[i]->count; at++) {
            const struct rule *rule = &both.books[i]->rules[at];

            if (rule->topic == TOPIC_REQUEST && rule->action != RULE_ALLOW && is_about(rule, attempt, NULL))
                return rule;
        }
    return NULL;
}

bool rules_name_host(struct rulebooks both, const struct attempt *attempt)
{
    for (size_t i = 0; i < ARRAY_SIZE(both.books); i++)
        for (size_t at = 0; at < both.books[i]->count; at++) {
            const struct rule *rule = &both.books[i]->rules[at];

            for (size_t each = 0; each < rule->hosts.count && rule->action != RULE_ALLOW; each++)
                if (rule->hosts.entries[each].kind != ENTRY_NETWORK &&
                    host_entry_matches(&rule->hosts.entries[each], attempt))
                    return true;
        }
    return false;
}
