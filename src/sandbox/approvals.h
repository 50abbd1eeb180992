/* Actions that wait for a decision. They are only in memory, so a restart denies them all. */
#pragma once

#include "sandbox/sandbox.h"
#include "wire/sha256.h"

#define APPROVAL_ID_SIZE 13

struct question {
    const char *kind; /* command, cell, write, host or http */
    struct cursor subject;
    const char *rule;
    json_t *details;        /* borrowed */
    struct cursor identity; /* all that must be the same for a lasting decision to hold */
    const char *actor;      /* static */
};

struct approval {
    struct list link; /* empty once it is settled */
    unsigned waiter_count;
    char id[APPROVAL_ID_SIZE];
    char digest[SHA256_HEX_SIZE];
    struct sandbox *sandbox;
    json_t *question; /* its kind, subject and rule */
    json_t *details;
    int64_t asked_at_ms, deadline_ms; /* on the wall's clock, and on the monotonic one */
    const char *refusal;              /* once settled. NULL: approved */
    struct waiters settled;
};

/* Those that wait, oldest first. */
extern struct list approvals;

/* Returns 0 once it is approved, -EPERM if it is not, or the error of the caller's own wait. */
int approval_await(struct sandbox *sandbox, const struct question *question, struct error *err);

/* Borrowed until the next wait. NULL if it is not waiting. */
struct approval *approval_find(const char *id);
/* As the audit trail has it. */
json_t *approval_facts(const struct approval *approval, const char *decision);
/* Has the decision hold for the sandbox's life. oversight_store() keeps it. */
int approval_remember(const struct approval *approval, bool is_approved, struct error *err);
/* For a person's decision, which the caller records. */
void approval_decide(struct approval *approval, bool is_approved);
/* Denies those of one sandbox, or with NULL all. `why` must be static. */
void approvals_withdraw(const struct sandbox *sandbox, const char *why);
