/* The commands that make, read and empty templates' trees. */
#pragma once

#include "images/images.h"
#include "tree/budget.h"

int trees_unpack(const json_t *order, json_t *result, struct error *err);
int trees_export(const json_t *order, json_t *result, struct error *err);
/* Both take "root". A tree goes to standard output just as it is, with its whiteouts, and comes from input.
 */
int trees_pack(const json_t *order, json_t *result, struct error *err);
int trees_place(const json_t *order, json_t *result, struct error *err);
/* Returns a nameless file in the order's scratch, with the folder as a layer in tar+gzip. */
int trees_pack_layer(const json_t *order, const char *root, json_t **ret_diff_id, struct error *err);

struct budget order_budget(const json_t *order);
void result_set_spent(json_t *result, const struct budget *budget);
