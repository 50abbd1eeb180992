/* An aide that runs hutch-images, whose commands are in src/images. */
#pragma once

#include "sandbox/aide.h"
#include "sandbox/run.h"

#define _auto_aide_ _auto_(aide_stop)

/* `path` is where the workshop is to have it. */
struct attachment attach_part(const char *id, enum part part, const char *path);
/* A team's downloads and uploads, at WORKSHOP_STORE. */
#define WORKSHOP_STORE "/store"
struct attachment attach_store(const char *team);
/* To be read, without the site. `snapshot_id` may be NULL. */
struct attachment attach_view(const char *tree, const char *snapshot_id, const char *path);

int workshop_start(struct aide *workshop, const struct attachment *attachments, size_t count,
                   struct error *err);
/* Lets it reach registries, through PULL_PROXY_URL, until it stops. With no team, also the fleet's. */
int workshop_connect(struct aide *workshop, const char *team, struct error *err);
/* Adds to an order how that is done, and returns it. */
json_t *order_with_route(json_t *order);

struct tool_listener {
    /* Is given each "log" and "progress". It may wait. */
    void (*hear)(struct tool_listener *listener, json_t *message);
};

/* Zeroed means not running. */
struct tool {
    struct run run;
    struct tool_listener *listener; /* optional */
    struct buffer line;
    json_t *last_message;
};

#define _auto_tool_ _auto_(tool_close)

/* Takes the reference to `order`, and adds the server's limits to it. */
int tool_start(struct tool *tool, struct aide *workshop, const char *command, json_t *order,
               struct error *err);
/* `ret_result` may be NULL. */
int tool_finish(struct tool *tool, json_t **ret_result, struct error *err);
/* The errno with which it has said that it failed, or 0. */
int tool_error_code(const struct tool *tool);
void tool_close(struct tool *tool);
/* The three in one. */
int tool_run(struct aide *workshop, const char *command, json_t *order, struct tool_listener *listener,
             json_t **ret_result, struct error *err);
