/* The commands that bring images and uploads into a store. Each says: fields of its order -> its result. */
#pragma once

#include "images/images.h"

/* image, login?, mirror?, insecure, proxy?, roots?, max_size -> reference, digest, layers, config */
int run_resolve(const json_t *order, json_t *result, struct error *err);
/* The same, store, and the layers that resolve gave -> downloaded */
int run_fetch(const json_t *order, json_t *result, struct error *err);
/* store, file, name?, max_size -> as resolve, with the layers in the store */
int run_import(const json_t *order, json_t *result, struct error *err);

/* store, name, max_size -> size. Standard input is in pieces, each after its u32 length, and ends with a 0.
 */
int run_receive(const json_t *order, json_t *result, struct error *err);
/* store, name -> present */
int run_has(const json_t *order, json_t *result, struct error *err);
/* store, unused_s -> freed */
int run_prune(const json_t *order, json_t *result, struct error *err);
