/*
 * The host folders in a sandbox's options: NULL, or an array of objects with an id, a path, a mode, a
 * hostPath, the caller's uid, sharedAtMs, and the owner inside as guestUid and guestGid.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Takes the warden's offer with that id, for the template's user, and adds it to the options. */
int share_take(struct sandbox_options *options, struct sandbox_template *from, const char *id,
               const char *path, struct error *err);
/* The warden forgets a share when no sandbox or snapshot holds it. Returns a new reference. */
json_t *shares_hold(json_t *shares);
void shares_drop(json_t *shares);
/* Once all sandboxes and snapshots are loaded. */
int shares_reconcile(struct error *err);

enum share_mode share_mode_of(const json_t *share);
bool shares_have_mode(const json_t *shares, enum share_mode mode);
struct attachment share_attachment(const json_t *share);
/* For clients and the audit trail. NULL if there are none. */
json_t *shares_describe(const json_t *shares);
/* Refuses to make further sandboxes from one with these shares, if they would all write to one folder. */
int shares_check_copying(const json_t *shares, struct error *err);
