/* Templates as clients name them. Each has tags, and each tag stands for what one build made. */
#pragma once

#include "sandbox/snapshots.h"

#define CATALOG_ID_SIZE 21
#define TAGS_MAX 1000

struct tag {
    struct list link;
    char name[SNAPSHOT_NAME_SIZE];
    struct sandbox_template *version;
    int64_t assigned_at_ms;
    uint64_t pool_size;
};

/* An entry or a tag may be freed while the caller waits, so no pointer to one may be kept across that. */
struct catalog_entry {
    struct list link;
    char id[CATALOG_ID_SIZE];
    char team[TEAM_SIZE];
    char name[SNAPSHOT_NAME_SIZE];
    struct list tags;
    bool is_public;
    int64_t created_at_ms; /* no two have the same, so it orders pages */
    int64_t updated_at_ms, spawned_at_ms;
    int64_t build_count, spawn_count;
    bool has_unstored_spawns;
};

/* "[TEAM/]NAME[:TAG]", in lower case. The name may be an id. */
struct template_name {
    char name[SNAPSHOT_NAME_SIZE];
    char tag[SNAPSHOT_NAME_SIZE];
    bool has_tag;
};

/* Oldest first. */
extern struct list catalog;

/* Between templates_open() and templates_release(). */
int catalog_open(struct error *err);
/* Fills the pools, and drops what no tag needs. Each change of a tag does it too. */
void catalog_apply(void);
void catalog_close(void);

int template_name_parse(const char *team, const char *text, struct template_name *ret, struct error *err);
/* Gives the tag in lower case. */
int tag_name_parse(const char *text, char ret[SNAPSHOT_NAME_SIZE], struct error *err);

/* NULL if there is none. Every team sees base. */
struct catalog_entry *catalog_find(const char *team, const char *name_or_id);
struct tag *catalog_find_tag(const struct catalog_entry *entry, const char *name);
/* By "[TEAM/]NAME[:TAG]", where a build's id may stand for the tag. Gives a reference, or -ENOENT. */
int catalog_resolve(const char *team, const char *text, struct sandbox_template **ret, struct error *err);
bool catalog_entry_is_base(const struct catalog_entry *entry);
/* "TEAM/NAME:TAG" and "TEAM/ID:TAG" for each tag whose trees are on this node. */
json_t *templates_describe_cached(void);

/* Makes the entry if it is new, and counts a build. */
int catalog_note_build(const char *team, const char *name, char ret_id[CATALOG_ID_SIZE], struct error *err);
void catalog_note_spawn(const struct sandbox_template *from);
/* `tags` is an array of names. A `pool_size` below 0 leaves each tag's as it is. */
int catalog_assign(const char *id, json_t *tags, struct sandbox_template *version, int64_t pool_size,
                   struct error *err);
int catalog_remove_tags(const char *id, json_t *tags, struct error *err);
int catalog_set_pool(const char *id, const char *tag, uint64_t size, struct error *err);
int catalog_set_public(const char *id, bool is_public, struct error *err);
int catalog_delete(const char *id, struct error *err);
