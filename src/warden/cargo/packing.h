/*
 * An exact copy of a folder, as bytes. tree/stream.h carries what a template may hold. This carries all that
 * an overlay's upper layer may: whiteouts, its own attributes, sockets, and paths of any length.
 *
 * It keeps inode numbers too, since a program such as SQLite takes a new number for a replaced file. btrfs
 * counts upwards in each subvolume, so the files are made in the order of their numbers, and get their names
 * later.
 *
 *   stream  = magic, u64 count, inode..., record..., END
 *   inode   = u64 number, u8 kind
 *   record  = u32 size, u8 step, u64 number, name, and then
 *               for FILE:  facts, u64 size, a link's text, and after the record: piece..., u32 0
 *               for LEAVE: facts
 *   facts   = u32 mode, uid, gid, two times, and a blob of attributes, each a string and a blob
 *   piece   = u32 size, u64 offset, bytes
 *
 * Both functions change the working folder. A porter runs them.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdio.h>

#define PACKING_MAGIC "hutch packing 1\n"
#define PACKING_PIECE_MAX (256 * KIB)
#define PACKING_RECORD_MAX (16 * MIB)
/* Each rename costs as much as its depth. */
#define PACKING_DEPTH_MAX 2048

enum inode_kind {
    INODE_FOLDER,
    INODE_REGULAR,
    INODE_OTHER,
    INODE_HAS_MORE_NAMES = 4
};

enum packing_step {
    STEP_END,
    STEP_FILE, /* anything but a folder */
    STEP_LINK, /* a further name of one */
    STEP_ENTER,
    STEP_LEAVE
};

struct packed_inode {
    uint64_t number;
    uint8_t kind;
    bool was_met;
};

static inline int packed_inode_compare(const void *first, const void *second)
{
    const struct packed_inode *a = first, *b = second;

    return (a->number > b->number) - (a->number < b->number);
}

/* `table` holds them in order. NULL if there is none. */
static inline struct packed_inode *packed_inode_find(const struct buffer *table, uint64_t number)
{
    return table->size == 0 ? NULL
                            : bsearch(&(struct packed_inode){.number = number}, table->data,
                                      table->size / sizeof(struct packed_inode), sizeof(struct packed_inode),
                                      packed_inode_compare);
}

struct packing_order {
    const char *omitted;    /* optional: a name at the top */
    const char *extra_name; /* optional: a name at the top for the file that follows */
    int extra_fd;
    uint64_t most; /* bytes of data, without that file's. Shared blocks count for each of their files */
};

/* Gives the bytes of data. */
int folder_pack(int folder_fd, const struct packing_order *order, FILE *out, uint64_t *ret_size,
                struct error *err);
/* The folder must be empty. */
int folder_unpack(FILE *in, int folder_fd, struct error *err);
