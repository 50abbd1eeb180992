#include "cluster/choice.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/status.h"

/* As if each had that many more, so that the first few do not decide alone. */
#define SANDBOXES_ASSUMED 8

void choice_free(struct choice *choice)
{
    free(choice->items);
}

static void append(struct choice *choice, struct node *node, double rank)
{
    if ((choice->count & (choice->count - 1)) == 0)
        choice->items = xrealloc(choice->items, MAX_OF(2 * choice->count, (size_t)1) * sizeof *choice->items);
    choice->items[choice->count++] = (struct ranked){node, rank};
}

void choice_add(struct choice *choice, struct node *node, double rank)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->items[i].node == node)
            return;
    append(choice, node, rank);
}

static int compare(const void *a, const void *b)
{
    const struct ranked *first = a, *second = b;

    return (first->rank < second->rank) - (first->rank > second->rank)
               ?: strcmp(first->node->name, second->node->name);
}

void choice_sort(struct choice *choice)
{
    if (choice->count > 1)
        qsort(choice->items, choice->count, sizeof *choice->items, compare);
}

/* From 0 to below 1. */
static double mix(uint32_t text, uint32_t node)
{
    uint64_t bits = (uint64_t)text << 32 | node;

    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * 0x9E3779B97F4A7C15ULL;
    return (double)(bits >> 16) / 0x1p48;
}

static struct choice rank_all(const char *text, bool is_for_home)
{
    uint32_t hash = text_hash(text);
    struct choice choice = {0};

    list_for_each (struct node, node, &nodes, link)
        if (is_for_home ? node->port : node_is_expected(node))
            append(&choice, node,
                   mix(hash, text_hash(node->name)) + (is_for_home ? node_is_open(node) + node->answers : 0));
    choice_sort(&choice);
    return choice;
}

struct choice choice_by_hash(const char *text)
{
    return rank_all(text, false);
}

struct choice choice_of_home(const char *text)
{
    return rank_all(text, true);
}

bool node_has_room(const struct node *node)
{
    return node_is_open(node) && !json_is_true(json_object_get(node->status, "is_full"));
}

double node_room(const struct node *node)
{
    if (!node_has_room(node))
        return 0;
    return (double)amount_reported(json_object_get(node->status, "memory_available")) /
           (double)(amount_reported(json_object_get(node->status, "live")) + MAX_OF(node->placed, 0) +
                    SANDBOXES_ASSUMED);
}
