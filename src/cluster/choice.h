/* Orders of preference among nodes. */
#pragma once

#include "cluster/members.h"

/* A zeroed one is empty. */
struct choice {
    struct ranked {
        struct node *node;
        double rank;
    } * items;
    size_t count;
};

#define _auto_choice_ _auto_(choice_free)

void choice_free(struct choice *choice);
/* Does nothing if it has that node. */
void choice_add(struct choice *choice, struct node *node, double rank);
/* The highest rank first. */
void choice_sort(struct choice *choice);

/* All that are expected, in an order that depends only on the text and on their names. */
struct choice choice_by_hash(const char *text);
/* The same, but for those that have no address, and with those that are open first. */
struct choice choice_of_home(const char *text);

bool node_has_room(const struct node *node);
/* The memory that it has left for each sandbox, or 0 if it is full. */
double node_room(const struct node *node);
