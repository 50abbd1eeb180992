#include "api/routes.h"

#include "api/e2b/handlers.h"
#include "api/native/handlers.h"

/* clang-format off */
const struct route control_routes[] = {
    {"GET",    "/health",                          SCOPE_PUBLIC, DIALECT_CONTROL, NULL,              handle_health},
    {"POST",   "/v2/sandboxes",                    SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.create",  handle_create_v2},
    {"POST",   "/sandboxes",                       SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.create",  handle_create},
    {"GET",    "/v2/sandboxes",                    SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_v2},
    {"GET",    "/sandboxes",                       SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list},
    {"GET",    "/sandboxes/metrics",               SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_latest_metrics},
    {"GET",    "/sandboxes/{id}",                  SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_get},
    {"GET",    "/v2/sandboxes/{id}",               SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_get},
    {"DELETE", "/sandboxes/{id}",                  SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.kill",    handle_kill},
    {"POST",   "/v2/sandboxes/{id}/connect",       SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.connect", handle_connect},
    {"POST",   "/sandboxes/{id}/connect",          SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.connect", handle_connect},
    {"POST",   "/sandboxes/{id}/timeout",          SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.timeout", handle_timeout},
    {"POST",   "/sandboxes/{id}/refreshes",        SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.timeout", handle_refresh},
    {"POST",   "/sandboxes/{id}/pause",            SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.pause",   handle_pause},
    {"POST",   "/sandboxes/{id}/resume",           SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.resume",  handle_resume},
    {"GET",    "/sandboxes/{id}/metrics",          SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_metrics},
    {"GET",    "/sandboxes/{id}/logs",             SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_logs},
    {"GET",    "/v2/sandboxes/{id}/logs",          SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_logs_v2},
    {"PUT",    "/sandboxes/{id}/network",          SCOPE_WRITE,  DIALECT_CONTROL, "network.update",  handle_update_network},
    {"PUT",    "/sandboxes/{id}/paused-retention", SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.retain",  handle_paused_retention},
    {"POST",   "/sandboxes/{id}/fork",             SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.fork",    handle_fork},
    {"POST",   "/sandboxes/{id}/snapshots",        SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.snapshot", handle_create_snapshot},
    {"GET",    "/snapshots",                       SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_snapshots},
    {"GET",    "/templates",                       SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_templates},
    {"GET",    "/v2/templates",                    SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_templates_v2},
    {"GET",    "/default-templates",               SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_default_templates},
    {"POST",   "/v3/templates",                    SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_request_build},
    {"POST",   "/templates/tags",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_assign_tags},
    {"DELETE", "/templates/tags",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_remove_tags},
    {"GET",    "/templates/aliases/{name}",        SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_template_alias},
    {"GET",    "/templates/{name}",                SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_get_template},
    {"GET",    "/v2/templates/{name}",             SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_get_template_v2},
    {"PATCH",  "/templates/{name}",                SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_update_template},
    {"PATCH",  "/v2/templates/{name}",             SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_update_template},
    {"DELETE", "/templates/{name}",                SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_delete_template},
    {"GET",    "/templates/{name}/tags",           SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_tags},
    {"GET",    "/templates/{name}/files/{item}",   SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_upload_link},
    {"GET",    "/templates/{name}/builds",         SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_builds},
    {"POST",   "/v2/templates/{name}/builds/{item}", SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_start_build},
    {"GET",    "/templates/{name}/builds/{item}/status", SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_build_status},
    {"GET",    "/templates/{name}/builds/{item}/logs", SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_build_logs},

    {"POST",   "/volumes",                         SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_create_volume},
    {"GET",    "/volumes",                         SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_volumes},
    {"GET",    "/volumes/{name}",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_get_volume},
    {"DELETE", "/volumes/{name}",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_delete_volume},
    {"GET",    "/volumecontent/{name}/file",       SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_get_file},
    {"PUT",    "/volumecontent/{name}/file",       SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_put_file},
    {"GET",    "/volumecontent/{name}/dir",        SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_list},
    {"POST",   "/volumecontent/{name}/dir",        SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_make_dir},
    {"GET",    "/volumecontent/{name}/path",       SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_stat},
    {"PATCH",  "/volumecontent/{name}/path",       SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_patch},
    {"DELETE", "/volumecontent/{name}/path",       SCOPE_VOLUME, DIALECT_VOLUME, NULL,              handle_volume_delete},

    {"POST",   "/secrets",                         SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_create_secret},
    {"GET",    "/secrets",                         SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_list_secrets},
    {"GET",    "/secrets/{name}",                  SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_get_secret},
    {"POST",   "/secrets/{name}",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_update_secret},
    {"DELETE", "/secrets/{name}",                  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_delete_secret},

    {"GET",    "/hutch/v1/sandboxes/{name}/network",     SCOPE_READ,  DIALECT_CONTROL, NULL,            handle_network_log},
    {"POST",   "/hutch/v1/sandboxes/{id}/network/allow", SCOPE_WRITE, DIALECT_CONTROL, "network.allow", handle_allow},
    {"POST",   "/hutch/v1/sandboxes/{id}/rollback", SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.rollback", handle_rollback},
    {"POST",   "/hutch/v1/sandboxes/{id}/undo",    SCOPE_WRITE,  DIALECT_CONTROL, "sandbox.undo",    handle_undo},
    {"GET",    "/hutch/v1/sandboxes/{id}/diff",    SCOPE_READ,   DIALECT_CONTROL, "sandbox.diff",    handle_diff},
    {"GET",    "/hutch/v1/server",                 SCOPE_ANY_KEY, DIALECT_CONTROL, NULL,              handle_server},
    {"GET",    "/hutch/v1/openapi.json",           SCOPE_PUBLIC, DIALECT_CONTROL, NULL,              handle_openapi},

    {"GET",    "/hutch/v1/templates",              SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_template_rows},
    {"GET",    "/hutch/v1/templates/{name}/export", SCOPE_READ,   DIALECT_CONTROL, NULL,              handle_export_template},
    {"PUT",    "/hutch/v1/templates/{name}/pool",  SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_set_pool},
    {"POST",   "/hutch/v1/builds",                 SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_build},
    {"DELETE", "/hutch/v1/builds/{name}",          SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_cancel_build},
    {"GET",    "/hutch/v1/uploads/{name}",         SCOPE_WRITE,  DIALECT_CONTROL, NULL,              handle_find_upload},
    {"PUT",    "/hutch/v1/uploads/{name}",         SCOPE_UPLOAD, DIALECT_CONTROL, NULL,              handle_put_upload},
    {"POST",   "/hutch/v1/prune",                  SCOPE_OPERATOR, DIALECT_CONTROL, NULL,              handle_prune},
    {"POST",   "/hutch/v1/keys",                   SCOPE_ADMIN,  DIALECT_CONTROL, NULL,              handle_create_key},
    {"GET",    "/hutch/v1/keys",                   SCOPE_ADMIN,  DIALECT_CONTROL, NULL,              handle_list_keys},
    {"DELETE", "/hutch/v1/keys/{name}",            SCOPE_ADMIN,  DIALECT_CONTROL, NULL,              handle_revoke_key},
    {"GET",    "/hutch/v1/usage",                  SCOPE_ANY_KEY, DIALECT_CONTROL, NULL,              handle_usage},
    {"PATCH",  "/hutch/v1/teams/{name}/quota",     SCOPE_OPERATOR, DIALECT_CONTROL, NULL,              handle_set_quota},
    {0},
};

#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"

const struct route envd_routes[] = {
    {"POST", PROCESS "Start",               SCOPE_SANDBOX, DIALECT_RPC_STREAM, "process.start",  handle_process_start},
    {"POST", PROCESS "Connect",             SCOPE_SANDBOX, DIALECT_RPC_STREAM, "process.attach", handle_process_connect},
    {"POST", PROCESS "List",                SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_process_list},
    {"POST", PROCESS "SendInput",           SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_send_input},
    {"POST", PROCESS "StreamInput",         SCOPE_SANDBOX, DIALECT_RPC_STREAM, NULL,             handle_stream_input},
    {"POST", PROCESS "CloseStdin",          SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_close_stdin},
    {"POST", PROCESS "SendSignal",          SCOPE_SANDBOX, DIALECT_RPC,        "process.signal", handle_send_signal},
    {"POST", PROCESS "Update",              SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_process_update},

    {"POST", FILESYSTEM "Stat",             SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_stat},
    {"POST", FILESYSTEM "MakeDir",          SCOPE_SANDBOX, DIALECT_RPC,        "file.mkdir",     handle_make_dir},
    {"POST", FILESYSTEM "Move",             SCOPE_SANDBOX, DIALECT_RPC,        "file.move",      handle_move},
    {"POST", FILESYSTEM "ListDir",          SCOPE_SANDBOX, DIALECT_RPC,        "file.list",      handle_list_dir},
    {"POST", FILESYSTEM "Remove",           SCOPE_SANDBOX, DIALECT_RPC,        "file.remove",    handle_remove},
    {"POST", FILESYSTEM "WatchDir",         SCOPE_SANDBOX, DIALECT_RPC_STREAM, "file.watch",     handle_watch_dir},
    {"POST", FILESYSTEM "CreateWatcher",    SCOPE_SANDBOX, DIALECT_RPC,        "file.watch",     handle_create_watcher},
    {"POST", FILESYSTEM "GetWatcherEvents", SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_watcher_events},
    {"POST", FILESYSTEM "RemoveWatcher",    SCOPE_SANDBOX, DIALECT_RPC,        NULL,             handle_remove_watcher},

    {"GET",  "/files",                      SCOPE_SIGNED,  DIALECT_FILES,      "file.read",      handle_download},
    {"POST", "/files",                      SCOPE_SIGNED,  DIALECT_FILES,      "file.write",     handle_upload},
    {"GET",  "/health",                     SCOPE_PUBLIC,  DIALECT_FILES,      NULL,             handle_envd_health},
    {"GET",  "/envs",                       SCOPE_SANDBOX, DIALECT_FILES,      NULL,             handle_envs},
    {"GET",  "/metrics",                    SCOPE_SANDBOX, DIALECT_FILES,      NULL,             handle_envd_metrics},
    {0},
};

const struct route interpreter_routes[] = {
    {"POST",   "/execute",                         SCOPE_SANDBOX, DIALECT_FILES, "cell.execute",    handle_execute},
    {"GET",    "/contexts",                        SCOPE_TRAFFIC, DIALECT_FILES, NULL,              handle_interpreter},
    {"POST",   "/contexts",                        SCOPE_TRAFFIC, DIALECT_FILES, "context.create",  handle_interpreter},
    {"POST",   "/contexts/{name}/restart",         SCOPE_TRAFFIC, DIALECT_FILES, "context.restart", handle_interpreter},
    {"DELETE", "/contexts/{name}",                 SCOPE_TRAFFIC, DIALECT_FILES, "context.remove",  handle_interpreter},
    {"GET",    "/health",                          SCOPE_TRAFFIC, DIALECT_FILES, NULL,              handle_interpreter},
    {0},
};

const struct route port_routes[] = {
    {NULL, "*", SCOPE_TRAFFIC, DIALECT_FILES, NULL, handle_port},
    {0},
};
/* clang-format on */
