/* The volumes that exist. */
#pragma once

#include "sandbox/aide.h"
#include "sandbox/sandbox.h"

#define VOLUME_NAME_SIZE 129

struct volume {
    struct list link;
    unsigned references;
    char id[SANDBOX_ID_SIZE];
    char team[TEAM_SIZE];
    char name[VOLUME_NAME_SIZE];
    char token[TOKEN_SIZE];
    uint64_t size;

    struct lock turn;
    struct aide aide; /* its root is the volume; it runs while the content routes are in use */
    int64_t used_at_ms;
    bool is_watched;
};

#define _auto_volume_ _auto_(volume_unref)

/* Oldest first. */
extern struct list volumes;

int volumes_open(struct error *err);
/* Returns a reference, or NULL. A NULL team finds any, and then only by its id. */
struct volume *volume_find(const char *team, const char *id_or_name);
void volume_unref(struct volume **volume);
/* With one that is still being made. */
uint64_t volumes_size(const char *team);

int volume_make(const char *team, const char *name, uint64_t size, struct volume **ret, struct error *err);
/* -EALREADY while a sandbox has it. */
int volume_remove(struct volume *volume, struct error *err);

/* Opens a call to its aide. */
int volume_call_open(struct volume *volume, struct guest_call *call, enum guest_operation operation,
                     struct cursor request, struct error *err);
