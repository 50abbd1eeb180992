/* The operator's rules, or one sandbox's. docs/rules.md has the grammar. No I/O happens in this folder. */
#pragma once

#include "base/hosts.h"

#define RULES_TEXT_SIZE_MAX (128 * KIB)

/* From the mildest, in each of the two groups. */
enum rule_action {
    RULE_ALLOW,
    RULE_ASK,
    RULE_DENY,
    RULE_ALERT,
    RULE_FREEZE,
    RULE_KILL
};

enum topic {
    TOPIC_COMMAND,
    TOPIC_WRITE,
    TOPIC_HOST,
    TOPIC_REQUEST,
    TOPIC_CANARY, /* from here on, tripwires */
    TOPIC_DENIED_CONNECTIONS,
    TOPIC_DENIED_NAMES,
    TOPIC_SENT,
    TOPIC_CPU,
    TOPIC_QUOTA
};

struct rule {
    enum rule_action action;
    enum topic topic;
    char *text;    /* its line, by which messages and events name it */
    char *word;    /* a request's method, or a canary's variable */
    char *pattern; /* of a command or a path, or a canary's own value */
    struct hosts hosts;
    uint64_t amount; /* a count, bytes or percent */
    uint64_t window_ms;
};

struct rulebook {
    struct rule *rules;
    size_t count;
    unsigned topics; /* a bit for each that it has */
};

/* The two that hold for a sandbox: the operator's, and its own. */
struct rulebooks {
    const struct rulebook *books[2];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none. */
#define rulebooks_for_each(item, both, wanted)                                                               \
    for (const struct rule *item = NULL; ((item) = rulebooks_next(both, wanted, item));)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A fault is reported with its line. */
int rulebook_read(const char *text, const char *presets, struct rulebook *ret, struct error *err);
/* In place of rules that can no longer be read. */
void rulebook_deny_all(struct rulebook *ret);
void rulebook_free(struct rulebook *book);

bool rulebooks_have(struct rulebooks both, enum topic topic);
/* `after` is NULL for the first. */
const struct rule *rulebooks_next(struct rulebooks both, enum topic topic, const struct rule *after);

const char *rule_action_name(enum rule_action action);
bool rule_action_parse(const char *name, enum rule_action *ret);
/* Commands would break if a secret or a canary took its name. */
bool variable_is_needed(const char *name);
