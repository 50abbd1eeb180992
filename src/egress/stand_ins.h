/*
 * The addresses that a sandbox is given for names, in host order. Each comes from a hash of its name, so one
 * that a program has kept is still right after egress has started again.
 */
#pragma once

#include "base/json.h"

struct stand_ins {
    json_t *names; /* by address */
};

void stand_ins_free(struct stand_ins *stand_ins);
bool is_stand_in(uint32_t address);
/* 0 if all that it could have are taken. */
uint32_t stand_ins_assign(struct stand_ins *stand_ins, const char *name);
/* NULL if it is not known. Valid until the next assignment. */
const char *stand_ins_find(const struct stand_ins *stand_ins, uint32_t address);
bool could_stand_for(uint32_t address, const char *name);
