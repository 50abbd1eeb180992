/* JSON documents by id, all of which api reads at its start. */
#pragma once

#include "base/json.h"

enum ledger {
    LEDGER_VERSIONS,
    LEDGER_TEMPLATES,
    LEDGER_BUILDS,
    LEDGER_TEAMS,
    LEDGER_KEYS,
    LEDGER_SETTINGS,
    LEDGER_MCP_SESSIONS,
    LEDGER_RECORDS, /* a node's copy of the fleet's */
    LEDGER_COUNT
};

/* Takes the reference. */
int store_put_document(enum ledger ledger, const char *id, json_t *document, bool synced, struct error *err);
/* Synced. A build's lines go with it. */
int store_delete_document(enum ledger ledger, const char *id, struct error *err);
/* Adds them to the object by their ids, oldest first. */
int store_read_documents(enum ledger ledger, json_t *out, struct error *err);
