/* Copies a folder into a sandbox that cannot mount it. The template needs no program for that. */
#pragma once

#include "cli/client/remote_sandbox.h"

enum upload_manner {
    UPLOAD_PROJECT,   /* without what git ignores */
    UPLOAD_READ_ONLY, /* all of it, with no right to write */
};

/* `folder` is absolute and passes no symlink. The copy belongs to the sandbox's user. A signal ends it. */
int upload_folder(const struct remote_sandbox *sandbox, const char *folder, const char *guest_path,
                  enum upload_manner manner, struct error *err);
