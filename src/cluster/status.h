/*
 * Each node is asked for its status once a second: its room, its templates and what its teams hold.
 * Kubernetes says which nodes are well. This says only which of them this gateway can reach.
 */
#pragma once

#include "cluster/members.h"

void status_open(void);
/* Does so for as long as it has an address. */
void status_follow(struct node *node);
void status_forget(struct node *node);

int64_t revision_newest(void);
/* Tells a node which of the fleet's records it must have. `fields` is in the form of http_head.fields. */
void revision_add_field(struct buffer *fields);
/* Returns what that reply says of them, or 0. */
int64_t revision_note(struct node *node, const struct http_head *reply);

/* A count or a size in a node's answer, made safe to add up. */
int64_t amount_reported(const json_t *number);
/* Adds to `sum`, an array that grows as needed. */
void amounts_add(json_t *sum, const json_t *amounts, int sign);
