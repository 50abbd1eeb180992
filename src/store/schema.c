#include "store/database.h"

static const char *const migrations[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY, team TEXT NOT NULL, template_id TEXT NOT NULL, state TEXT NOT NULL,"
    "  isolation TEXT NOT NULL, access_token TEXT NOT NULL, traffic_token TEXT NOT NULL, options TEXT NOT "
    "NULL,"
    "  started_at_ms INTEGER NOT NULL, end_at_ms INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE receipts ("
    "  team TEXT NOT NULL, key TEXT NOT NULL, request_digest TEXT NOT NULL, answer TEXT NOT NULL,"
    "  sandbox_id TEXT NOT NULL, made_at_ms INTEGER NOT NULL, PRIMARY KEY (team, key)) WITHOUT ROWID;"
    "CREATE INDEX receipts_by_age ON receipts (made_at_ms);"

    "CREATE TABLE events ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT, team TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
    "  time_ms INTEGER NOT NULL, level TEXT NOT NULL, action TEXT NOT NULL, actor TEXT NOT NULL, message "
    "TEXT NOT NULL);"
    "CREATE INDEX events_by_sandbox ON events (sandbox_id, sequence);",

    "ALTER TABLE sandboxes ADD COLUMN sent_bytes INTEGER NOT NULL DEFAULT 0;"

    "CREATE TABLE secrets ("
    "  id TEXT PRIMARY KEY, team TEXT NOT NULL, name TEXT NOT NULL, reference TEXT NOT NULL,"
    "  hosts TEXT NOT NULL, metadata TEXT NOT NULL, sealed TEXT NOT NULL, version INTEGER NOT NULL,"
    "  created_at_ms INTEGER NOT NULL, updated_at_ms INTEGER NOT NULL, UNIQUE (team, name));"

    "CREATE TABLE decisions ("
    "  id INTEGER PRIMARY KEY, team TEXT NOT NULL, sandbox_id TEXT NOT NULL, kind TEXT NOT NULL,"
    "  host TEXT NOT NULL, port INTEGER NOT NULL, cause TEXT NOT NULL, reason TEXT NOT NULL,"
    "  count INTEGER NOT NULL, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL);"
    "CREATE INDEX decisions_by_line ON decisions (sandbox_id, cause, host, port);",

    "ALTER TABLE sandboxes ADD COLUMN body TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN hibernation TEXT NOT NULL DEFAULT '';"

    "CREATE TABLE snapshots ("
    "  id TEXT PRIMARY KEY, team TEXT NOT NULL, name TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
    "  body TEXT NOT NULL, template_id TEXT NOT NULL, isolation TEXT NOT NULL, options TEXT NOT NULL,"
    "  is_checkpoint INTEGER NOT NULL, has_memory INTEGER NOT NULL, generation INTEGER NOT NULL,"
    "  created_at_ms INTEGER NOT NULL);"

    "CREATE TABLE volumes ("
    "  id TEXT PRIMARY KEY, team TEXT NOT NULL, name TEXT NOT NULL, token TEXT NOT NULL,"
    "  size INTEGER NOT NULL, UNIQUE (team, name));",

    "CREATE TABLE template_versions (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE templates (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE builds (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE build_lines ("
    "  build_id TEXT NOT NULL, position INTEGER NOT NULL, time_ms INTEGER NOT NULL, level INTEGER NOT NULL,"
    "  step TEXT NOT NULL, message TEXT NOT NULL, PRIMARY KEY (build_id, position)) WITHOUT ROWID;"
    "CREATE TRIGGER lines_follow_build AFTER DELETE ON builds"
    "  BEGIN DELETE FROM build_lines WHERE build_id = old.id; END;",

    "CREATE TABLE teams (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE api_keys (id TEXT PRIMARY KEY, document TEXT NOT NULL);",

    "CREATE TABLE settings (id TEXT PRIMARY KEY, document TEXT NOT NULL);",

    "CREATE TABLE mcp_sessions (id TEXT PRIMARY KEY, document TEXT NOT NULL);",

    "CREATE TABLE fleet_records (id TEXT PRIMARY KEY, document TEXT NOT NULL);",
};

static struct database database = {
    .name = "database", .migrations = migrations, .version = ARRAY_SIZE(migrations)};

int store_open(const char *path, struct error *err)
{
    return database_open(&database, path, err);
}

void store_close(void)
{
    database_close(&database);
}

int database_run(database_work *work, void *argument, struct error *err)
{
    return database_transact(&database, false, work, argument, err);
}

int database_run_synced(database_work *work, void *argument, struct error *err)
{
    return database_transact(&database, true, work, argument, err);
}
