#include "egress/stand_ins.h"

#include "base/text.h"
#include "wire/capture.h"

#include <stdio.h>

#define ADDRESS_COUNT (GUEST_NETWORK + GUEST_NETWORK_SIZE - GUEST_FIRST_STAND_IN - 1)
#define CHOICES 8
#define NAMES_MAX 4096
#define KEY_SIZE 9

static uint32_t choice(const char *name, unsigned number)
{
    return GUEST_FIRST_STAND_IN + (text_hash(name) % ADDRESS_COUNT + number) % ADDRESS_COUNT;
}

static const char *key_of(uint32_t address, char ret[KEY_SIZE])
{
    snprintf(ret, KEY_SIZE, "%x", address);
    return ret;
}

void stand_ins_free(struct stand_ins *stand_ins)
{
    json_decref(take_pointer(&stand_ins->names));
}

bool is_stand_in(uint32_t address)
{
    return address - GUEST_NETWORK < GUEST_NETWORK_SIZE;
}

const char *stand_ins_find(const struct stand_ins *stand_ins, uint32_t address)
{
    char key[KEY_SIZE];

    return json_string_value(json_object_get(stand_ins->names, key_of(address, key)));
}

uint32_t stand_ins_assign(struct stand_ins *stand_ins, const char *name)
{
    char key[KEY_SIZE];

    if (!stand_ins->names)
        stand_ins->names = json_object();
    for (unsigned i = 0; i < CHOICES; i++) {
        uint32_t address = choice(name, i);
        const char *holder = stand_ins_find(stand_ins, address);

        if (holder && !text_equal(holder, name))
            continue;
        /* jansson keeps the order of insertion, so the first is the one asked for longest ago. */
        json_object_del(stand_ins->names, key_of(address, key));
        json_object_set_new(stand_ins->names, key, json_string(name));
        if (json_object_size(stand_ins->names) > NAMES_MAX) {
            text_copy(key, sizeof key, json_object_iter_key(json_object_iter(stand_ins->names)));
            json_object_del(stand_ins->names, key);
        }
        return address;
    }
    return 0;
}

bool could_stand_for(uint32_t address, const char *name)
{
    for (unsigned i = 0; i < CHOICES; i++)
        if (choice(name, i) == address)
            return true;
    return false;
}
