/* An event as a line of JSON in ASCII. Its last field is the SHA-256 of all the bytes before that field. */
#pragma once

#include "audit/call.h"
#include "base/json.h"
#include "store/trail.h"
#include "wire/sha256.h"

#define EXPIRY_TYPE "audit.expire"

struct audit_event {
    const char *team;
    const char *type;
    const struct audit_call *call; /* may be NULL */
    const char *sandbox, *key;     /* may be NULL */
    const char *actor;
    json_t *data;         /* taken */
    struct cursor output; /* kept beside the line */
    const char *due;      /* may be NULL. The name under which it is owed: see audit_owe() */
};

/* The fields that can be had without parsing the data. */
struct audit_line {
    int64_t seq, time_ms;
    struct cursor type, previous, hash;
    struct cursor hashed;
};

/* In a fleet, where each node has a chain of its own, events name theirs. */
extern const char *audit_node;

/* All of an event that does not depend on its place in the chain. */
void audit_line_draft(const struct audit_event *event, struct buffer *out);
/* Makes the line that follows `chain`, and moves that on. */
void audit_line_seal(struct cursor draft, struct chain *chain, struct buffer *out);
bool audit_line_read(struct cursor line, struct audit_line *ret);

/* Sets a field to those bytes. Beyond 1 MiB it holds their start, and NAME_size says how many there were. */
void audit_set_text(json_t *data, const char *name, struct cursor bytes);
/* An array of an object's keys, for variables, whose values are often secret. Takes NULL. */
json_t *audit_names_of(json_t *object);
