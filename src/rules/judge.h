/*
 * Which rule decides. In each book it is the first that matches, and of the two books' the stricter. So a
 * sandbox's own can only tighten. NULL means that none matches, which allows.
 */
#pragma once

#include "base/cursor.h"
#include "rules/rulebook.h"

static inline enum rule_action ruling(const struct rule *rule)
{
    return rule ? rule->action : RULE_ALLOW;
}

const struct rule *rule_stricter(const struct rule *a, const struct rule *b);

const struct rule *judge_command(struct rulebooks both, struct cursor command);
/* `path` is normal. With `is_whole_tree`, what lies below it is changed too. */
const struct rule *judge_write(struct rulebooks both, const char *path, bool is_whole_tree);
/* `resolved` is what the attempt's name came to, or NULL. */
const struct rule *judge_host(struct rulebooks both, const struct attempt *attempt,
                              const struct ip *resolved);
const struct rule *first_host_rule(const struct rulebook *book, const struct attempt *attempt,
                                   const struct ip *resolved);
/* `path` is as it was sent, without the query. */
const struct rule *judge_request(struct rulebooks both, const struct attempt *attempt, const char *method,
                                 struct cursor path);

/* The first rule about requests to there, for which they must be read. */
const struct rule *rule_on_requests_to(struct rulebooks both, const struct attempt *attempt);
/* Whether a rule that tightens names that host, and so would miss it if it were dialled by number. */
bool rules_name_host(struct rulebooks both, const struct attempt *attempt);
