/* Templates, their versions and their builds: JSON documents, all of which api reads at its start. */
#pragma once

#include "base/json.h"
#include "base/log.h"

enum ledger {
    LEDGER_VERSIONS,
    LEDGER_TEMPLATES,
    LEDGER_BUILDS,
    LEDGER_COUNT
};

/* Takes the reference. */
int store_put_document(enum ledger ledger, const char *id, json_t *document, bool synced, struct error *err);
/* Synced. A build's lines go with it. */
int store_delete_document(enum ledger ledger, const char *id, struct error *err);
/* Adds them to the object by their ids, oldest first. */
int store_read_documents(enum ledger ledger, json_t *out, struct error *err);

struct build_lines {
    const char *build_id;
    int64_t first_position;
    enum log_level level;
    const char *step;
    struct cursor messages; /* each followed by a NUL */
};

int store_add_build_lines(const struct build_lines *lines, struct error *err);

struct build_line_query {
    const char *build_id;
    enum log_level least_level;
    int64_t from_ms, until_ms; /* both inclusive */
    int64_t offset, limit;
    bool newest_first;
};

/* Adds {timestamp, level, step, message} to the array for each. */
int store_read_build_lines(const struct build_line_query *query, json_t *out, struct error *err);
