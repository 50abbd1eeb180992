/* The two sides of a diff, in an aide: a sandbox as it is now, and a snapshot or what the sandbox began with.
 */
#pragma once

#include "api/request.h"
#include "sandbox/aide.h"
#include "sandbox/snapshots.h"

#define BEFORE "/mnt/a"
#define AFTER "/mnt/b"
#define BEGINNING "/mnt/template"

/* Zeroed means none. */
struct sides {
    struct snapshot *before; /* NULL: its beginning */
    struct snapshot *now;
    struct team *helped; /* see team_await_helper() */
    struct aide aide;
    bool folder_is_missing;
};

/* `snapshot_name` may be empty. From now on, the client's leaving cancels the fiber. */
int sides_take(struct sides *sides, struct request *request, const char *snapshot_name, struct error *err);
/* The copy-on-write share that is or holds that path, or NULL. */
const json_t *sides_find_share(const struct sandbox *sandbox, const char *path);
/* Refuses a path in a volume, or in a share that keeps no changes: neither side has it. */
int sides_check_path(const struct sandbox *sandbox, const char *path, struct error *err);
/* Mounts the sandbox's own files, or with `share` those of that folder, in place of what was mounted. */
int sides_mount(struct sides *sides, const json_t *share, struct error *err);
void sides_free(struct sides *sides);
