/* The next events of one team for one receiver, with the earlier ones that their spans need. */
#pragma once

#include "audit/record.h"

/* Requests wait while a page is read. */
#define PAGE_ENTRIES_MAX 200
#define PROBE_TYPE "export.probe"
#define DAMAGED_TYPE "audit.damaged" /* stands in for the type of a line that has been tampered with */

struct entry {
    int64_t seq;
    struct buffer line;
    struct buffer start; /* of the run that it ends, if that was wanted and found */
};

struct page {
    const char *team;
    const char *types; /* as audit_type_is_among() takes them. Empty: all */
    bool wants_creates, wants_starts;
    int64_t after, head;

    struct entry entries[PAGE_ENTRIES_MAX];
    size_t count;
    int64_t through; /* the last that was looked at */
    int64_t expired; /* how many that followed `after` are gone */
    json_t *creates; /* {SANDBOX: the line of its create, or null} */
};

int page_read(struct page *page, struct error *err);
/* A page of one event that is in no chain, and holds nothing that a receiver could take amiss. */
void page_make_probe(struct page *page);
void page_free(struct page **page);

/* Reads it, and checks its hash. */
bool line_is_sound(struct cursor line, struct audit_line *ret);
bool type_starts_run(struct cursor type);
bool type_ends_run(struct cursor type);
