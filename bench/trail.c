#include "trail.h"

#include "audit/record.h"
#include "base/fiber.h"
#include "base/text.h"

#include <stdio.h>

#define TEAM "default"
#define EVENTS_PER_ROUND ((uint64_t)EVENTS_PER_SANDBOX * SANDBOXES_AT_ONCE)

struct filling {
    const char *path;
    uint64_t count;
    struct chain chain;
    struct error err;
};

/* Scattered over the index, as random ones are. */
const char *trail_sandbox_id(size_t number, char ret[TRAIL_ID_SIZE])
{
    char hash[CHAIN_HASH_SIZE];

    snprintf(ret, TRAIL_ID_SIZE, "%.26s", sha256_hex(cursor_of(&number, sizeof number), hash));
    return ret;
}

static int add_round(void *argument, struct error *err)
{
    struct filling *filling = argument;
    size_t first = (size_t)filling->chain.seq / EVENTS_PER_SANDBOX;
    struct buffer drafts[SANDBOXES_AT_ONCE] = {0};
    _auto_buffer_ struct buffer line = {0};
    char id[TRAIL_ID_SIZE];
    int r = 0;

    for (size_t i = 0; i < SANDBOXES_AT_ONCE; i++)
        audit_line_draft(&(struct audit_event){.team = TEAM,
                                               .type = "file.read",
                                               .sandbox = trail_sandbox_id(first + i, id),
                                               .key = "operator",
                                               .actor = "access-token",
                                               .data = json_pack("{ss s[s]}", "user", "user", "paths",
                                                                 "/home/user/project/src/main.py")},
                         &drafts[i]);
    for (size_t i = 0; i < EVENTS_PER_ROUND && r >= 0; i++) {
        audit_line_seal(buffer_cursor(&drafts[i % SANDBOXES_AT_ONCE]), &filling->chain, &line);
        filling->chain.size += (int64_t)line.size;
        r = trail_add_row(TEAM, filling->chain.seq, buffer_text(&line), (struct cursor){0}, err);
    }
    for (size_t i = 0; i < SANDBOXES_AT_ONCE; i++)
        buffer_free(&drafts[i]);
    return r < 0 ? r : chain_write(TEAM, &filling->chain, err);
}

static void fill(void *argument)
{
    struct filling *filling = argument;

    memset(filling->chain.hash, '0', sizeof filling->chain.hash - 1);
    if (trail_store_open(filling->path, &filling->err) < 0)
        return;
    while ((uint64_t)filling->chain.seq < filling->count &&
           trail_transact(false, add_round, filling, &filling->err) >= 0)
        ;
    trail_store_close();
}

int trail_fill_main(int argc, char **argv)
{
    struct filling filling = {.path = argv[0]};

    if (argc != 2 || !text_to_u64(cursor_of_string(argv[1]), &filling.count) ||
        filling.count % EVENTS_PER_ROUND != 0)
        error_write(&filling.err, -EINVAL, FILL_TRAIL_OPTION " takes a new file, and a multiple of 50000");
    else
        fiber_run(fill, &filling);
    if (filling.err.code < 0)
        fprintf(stderr, "hutch-bench: %s\n", filling.err.message);
    return filling.err.code < 0;
}
