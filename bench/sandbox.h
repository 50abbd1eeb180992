/* Sandboxes, through E2B's control plane. */
#pragma once

#include "base/json.h"
#include "client.h"

/* A member for requests. It is what ends sandboxes if the benchmark is killed. */
#define SANDBOX_TIMEOUT "\"timeout\":1800"

/* A zeroed one does not exist. */
struct sandbox {
    struct client *client; /* must outlive it */
    char path[96];
    char isolation[24]; /* the tier in force */
    char fields[320];   /* route a request to its data plane */
    char interpreter_fields[320];
};

struct fleet {
    struct sandbox *sandboxes;
    size_t count;
};

#define _auto_sandbox_ _auto_(sandbox_discard)
#define _auto_fleet_ _auto_(fleet_discard)

int sandbox_create(struct client *client, struct sandbox *ret, struct error *err);
/* `options` are more members of the request's JSON object. */
int sandbox_create_with(struct client *client, const char *options, struct sandbox *ret, struct error *err);
/* `template` may be a snapshot's id. */
int sandbox_create_from(struct client *client, const char *template, struct sandbox *ret, struct error *err);
/* Takes charge of a new sandbox that a reply describes. */
int sandbox_adopt(struct client *client, json_t *description, struct sandbox *ret, struct error *err);
/* Copies a file from the host. `to` goes into a URL as it is. */
int sandbox_upload(const struct sandbox *sandbox, const char *from, const char *to, struct error *err);
int sandbox_kill(struct sandbox *sandbox, struct error *err);
/* Kills it if it exists, and only warns of a failure. */
void sandbox_discard(struct sandbox *sandbox);

/* Adds `count` sandboxes. Those made before a failure stay in the fleet. */
int fleet_grow(struct fleet *fleet, struct client *client, size_t count, struct error *err);
int fleet_grow_with(struct fleet *fleet, struct client *client, const char *options, size_t count,
                    struct error *err);
void fleet_discard(struct fleet *fleet);
