/* Teams: their quotas, and what they have used so far. A team exists from its first key on. */
#pragma once

#include "base/fiber.h"
#include "base/json.h"
#include "base/list.h"
#include "wire/warden.h"

/* Of running sandboxes, by their limits. */
struct team_totals {
    double sandboxes, sandbox_seconds, cpu_seconds, memory_gib_seconds;
};

/* Never freed. */
struct team {
    struct list link;
    char name[TEAM_SIZE];
    int64_t own_quotas[QUOTA_COUNT]; /* below 0: the server's */
    struct team_totals totals;
    bool has_unstored_totals;
    double requests_left;
    int64_t requests_left_at_ms;
    uint64_t last_build_turn;
    unsigned helper_count; /* see team_await_helper() */
    struct waiters helper_ended;

    /* In a fleet, what it holds on other nodes and on how many, as a gateway has last said. */
    uint64_t elsewhere[QUOTA_COUNT];
    uint64_t other_nodes;
    int64_t elsewhere_is_exact_until_ms;
    struct {
        uint64_t count, rate;
        int64_t since_ms;
    } requests;
};

/* The default team comes first. */
extern struct list teams;
/* If set, is told when a record has changed a team. */
extern void (*on_fleets_quotas)(const char *team);

/* Before any sandbox is taken over. */
int teams_open(struct error *err);
/* Totals are stored here and once a minute, so that no request waits for them. */
void teams_close(void);

struct team *team_find(const char *name);
/* Finds or makes it, and stores it. */
int team_ensure(const char *name, struct team **ret, struct error *err);
int team_set_quotas(struct team *team, const int64_t own[QUOTA_COUNT], struct error *err);
/* 0: there is none. Takes NULL, which has none. */
uint64_t team_quota(const struct team *team, enum quota quota);
/* Waits until a request of its may start an aide. Those count in no quota, so it has only a few at once. */
int team_await_helper(struct team *team, struct team **ret_held, struct error *err);
/* Takes a pointer to NULL. */
void team_end_helper(struct team **held);

/* Counts a request. -EAGAIN beyond its rate. */
int team_take_request(struct team *team, struct error *err);

/* Those counted a second, of late. */
uint64_t team_request_rate(struct team *team);

struct sandbox;
/* Adds the time that it has run since the last call. For after each change of its state. */
void team_account(struct sandbox *sandbox);
void teams_account_all(void);
