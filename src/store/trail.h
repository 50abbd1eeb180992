/* The audit trail's file. It is not the main database, so that its size and its readers slow nothing else. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define CHAIN_HASH_SIZE 65

/* Where a team's chain ends. */
struct chain {
    int64_t seq;
    char hash[CHAIN_HASH_SIZE];
    int64_t size; /* of its lines and outputs */
};

struct trail_row {
    int64_t seq;
    struct cursor line;
    int64_t size;
};

/* Returns whether it wants the next. */
typedef bool trail_visit(const struct trail_row *row, void *argument);

int trail_store_open(const char *path, struct error *err);
void trail_store_close(void);
/* All that follows may be called only from `work`, which runs on the file's thread, in one transaction. */
int trail_transact(bool synced, int (*work)(void *argument, struct error *err), void *argument,
                   struct error *err);

/* A team with no events has the number 0 and a hash of zeros. */
int chain_read(const char *team, struct chain *ret, struct error *err);
int chain_write(const char *team, const struct chain *chain, struct error *err);
/* Each followed by a NUL. */
int chain_list_teams(struct buffer *out, struct error *err);

int trail_add_row(const char *team, int64_t seq, const char *line, struct cursor output, struct error *err);
/* In order. `sandbox` may be NULL. */
int trail_each_row(const char *team, const char *sandbox, int64_t after, trail_visit *visit, void *argument,
                   struct error *err);
/* Newest first. */
int trail_each_row_before(const char *team, const char *sandbox, int64_t before, trail_visit *visit,
                          void *argument, struct error *err);
int trail_drop_rows(const char *team, int64_t through, struct error *err);
int trail_read_output(const char *team, int64_t seq, struct buffer *out, struct error *err);

/* Drafts of events that are still to come. They are in no chain. */
int due_add(const char *name, const char *draft, struct error *err);
int due_drop(const char *name, struct error *err);
/* Each as its name and its draft, both followed by a NUL. */
int due_list(struct buffer *out, struct error *err);
