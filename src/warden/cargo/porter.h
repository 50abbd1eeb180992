/*
 * Two children of a worker, joined by a pipe, carry a folder to or from api. The porter packs or unpacks, and
 * so is the one that reads a guest's tree. It is shut into that folder, under a uid of its own, with only the
 * system calls and capabilities of file work. The sealer seals or opens, and so is the only one that has the
 * key. It has another uid, no capability, and can open nothing.
 */
#pragma once

#include "warden/cargo/packing.h"
#include "warden/site.h"

/* In a heavy worker, before it has its stage. Does nothing unless this server is a node. */
int porters_prepare(const struct config *config, struct error *err);

struct shipment {
    const char *kind; /* what it is sealed as. It opens as nothing else */
    const char *folder;
    int api_fd;
    struct buffer *note; /* what root itself sends before the folder, or gets */
};

int shipment_send(const struct site *site, const struct shipment *shipment, const struct packing_order *order,
                  uint64_t *ret_size, struct error *err);
/* Only after success are the note and the folder whole and authentic. */
int shipment_receive(const struct site *site, const struct shipment *shipment, struct error *err);
