/*
 * What a sandbox is made from. Some of these are trees of files, each on its own or over another tree. The
 * others lie on a tree and add only details: the defaults of its commands, its size and its start command.
 * Each is stored, and goes with its last reference. Their names are in template/catalog.h.
 */
#pragma once

#include "base/fiber.h"
#include "base/json.h"
#include "wire/warden.h"

#define CACHE_KEY_SIZE 65

struct sandbox_template {
    struct list link;
    unsigned references;
    unsigned offers; /* its tags. While it has any, its warm images are kept */
    char id[TEMPLATE_ID_SIZE];
    struct sandbox_template *below; /* a tree, or NULL */
    bool is_tree;
    uint64_t size;
    /*
     * All optional: templateID, name, image, digest; env, user, workdir, shell, cmd, entrypoint and labels as
     * a Dockerfile has them; fallback_user; start and ready, each a list of arguments; and limits.
     */
    json_t *details;

    char cache_key[CACHE_KEY_SIZE]; /* if it is not empty, the build cache holds a reference */
    int64_t used_at_ms;

    bool is_absent;   /* known only from another node, and not stored: see template_transit.h */
    bool is_leftover; /* files that no row names. It is not found by its id, and goes at the start */
    bool is_held;     /* until templates_release() */

    struct lock furnishing, warming, pushing;
    bool has_site, has_disk; /* as this server would write them */
    bool cannot_be_saved[ISOLATION_COUNT];
};

#define _auto_template_ _auto_(template_unref)

extern struct list templates;

/* Holds them all until templates_release(), which also deletes what nobody has claimed. */
int templates_open(struct error *err);
void templates_release(void);

/* Not stored yet. Takes `details`. */
struct sandbox_template *template_new(const char *id, struct sandbox_template *below, json_t *details);
/* An empty one, over `below` if that is not NULL, for a workshop to fill. Not stored yet. */
int template_new_tree(struct sandbox_template *below, struct sandbox_template **ret, struct error *err);
/* Has the warden make the folder of a tree that is known already. */
int template_make_folder(const struct sandbox_template *tree, struct error *err);
/* Afterwards it outlives a power loss, with its files. */
int template_keep(struct sandbox_template *self, struct error *err);
/* Stores a change of its cache key or its last use. */
int template_store(const struct sandbox_template *self, bool synced, struct error *err);
/* Returns a reference, or NULL. */
struct sandbox_template *template_by_id(const char *id);
struct sandbox_template *template_ref(struct sandbox_template *self);
void template_unref(struct sandbox_template **self);
/* Returns when all that has lost its last reference is gone. Gives how many trees ever went, and their size.
 */
void templates_await_deletions(uint64_t *ret_count, uint64_t *ret_size);

/* Borrowed. */
struct sandbox_template *template_tree(struct sandbox_template *self);
/* One of its details, or "". */
const char *template_text(const struct sandbox_template *self, const char *name);
const char *template_user(const struct sandbox_template *self);
/* Its own, within the server's ceilings, and else the server's defaults. */
struct limits template_limits(const struct sandbox_template *self);
/* Adds NAME=value and a NUL for each variable of that object, after those that every command gets. */
void add_template_envs(json_t *envs, struct buffer *out);

/* Takes the reference to an array of all that the cached thing depends on. Returns `ret`. */
const char *cache_key_of(json_t *parts, char ret[CACHE_KEY_SIZE]);
